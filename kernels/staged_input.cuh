// One token's activations in shared memory, through their norm and as 16-bit floats with a scale for each span of 256.
// Every block makes its own copy, which is quicker than waiting for a kernel that makes one for all.
#pragma once

#include "leading_norm.cuh"
#include "tile_products.cuh"

INLINE float warp_largest(float magnitude) {
#if TIER >= 80
  u32 bits;
  asm("redux.sync.max.u32 %0, %1, 0xffffffff;" : "=r"(bits) : "r"(__float_as_uint(magnitude)));
  return __uint_as_float(bits);
#else
  return warp_reduce(magnitude, Largest{});
#endif
}

// This runs once, from a cold instruction cache, so everything that could shorten it is known when it is compiled.
template <int width, NormKind norm, bool has_leading_norm, int warps>
class StagedInput {
 public:
  INLINE StagedInput(const Rows& input, const NormParameters& leading, void* memory)
      : octets_(static_cast<uint4*>(memory)), input_(input), leading_(leading) {
    input_.norm.kind = norm;
    input_.width = width;
    load_norm_weights(warp_index());
  }

  // An RMS norm's factor is left for `factor` to apply to the sums, which saves a pass and a barrier here.
  INLINE void fill() {
    const RowStatistics statistics =
        norm == NormKind::centred ? measure_row(input_.data, width, input_.norm) : RowStatistics{};
    if constexpr (has_leading_norm) leading_.measure();
    float sum = 0;
#pragma unroll 1
    for (int first = warp_index(); first < spans; first += batch * warps) {
      if (spans_each > batch && first >= warps) load_norm_weights(first);
      Octet x[batch];
      UNROLL for (int i = 0; i < batch; ++i) {
        const int column = column_of(first + i * warps);
        x[i] = has_leading_norm ? leading_.octet_at(column) : load_octet(input_.data, column, width);
      }
      UNROLL for (int i = 0; i < batch; ++i) {
        const int span = first + i * warps;
        if (span >= spans) break;
        if constexpr (norm == NormKind::rms) {
          UNROLL for (int j = 0; j < 8; ++j) sum += x[i].at[j] * x[i].at[j], x[i].at[j] *= weights_[i].at[j];
        } else {
          x[i] = normalize_octet(x[i], column_of(span), input_, statistics);
        }
        store(span, x[i]);
      }
    }
    if constexpr (norm == NormKind::rms) {
      sum = warp_reduce(sum, Sum{});
      if (lane_index() == 0) squares()[threadIdx.x / warp_size] = sum;
    }
    __syncthreads();
  }

  INLINE float factor() const {
    if constexpr (norm != NormKind::rms) return 1;
    const float sum = warp_reduce(lane_index() < warps ? squares()[lane_index()] : 0.f, Sum{});
    return rsqrtf(sum * (1.f / width) + input_.norm.epsilon);
  }

  // Adds a tile's product with a chunk. With tiled weights the four lanes of a row each get a share of it.
  template <Format format>
  INLINE void multiply(const u8* slot, const Matrix& matrix, int chunk, float2& total) const {
    const uint4* x = octets_ + chunk * lane_octets * 4 + lane_index() % 4;
    float2 product;
    if constexpr (tiled) {
      product = multiply_groups<format>(slot, matrix, x, sixteens() + chunk * 16 + lane_index() % 4 * 4);
    } else {
      product = multiply_floats(slot, matrix, x);
    }
    const float scale = scales()[chunk / (tile_columns / chunk_columns)];
    total = {total.x + product.x * scale, total.y + product.y * scale};
  }

 private:
  // A warp loads `batch` spans at once. The first batch's norm weights are in registers before the input exists.
  static constexpr int spans = divide_up(width, tile_columns), spans_each = divide_up(spans, warps);
  static constexpr int batch = smaller(spans_each, has_leading_norm ? 1 : norm == NormKind::none ? 5 : 2);

  static INLINE int column_of(int span) { return span * tile_columns + lane_index() * 8; }

  // After the octets come the sum of each 16 elements, each span's scale, and each warp's sum of squares.
  INLINE float* sixteens() const { return reinterpret_cast<float*>(octets_ + spans * warp_size); }
  INLINE float* scales() const { return sixteens() + spans * 16; }
  INLINE float* squares() const { return scales() + spans; }

  INLINE void load_norm_weights(int first_span) {
    UNROLL for (int i = 0; i < (norm == NormKind::rms ? batch : 0); ++i) {
      weights_[i] = load_norm_weight(input_.norm, column_of(first_span + i * warps), width);
    }
  }

  INLINE void store(int span, const Octet& x) const {
    const int lane = lane_index();
    const float scale = bf16 ? 1 : f16_scale(warp_largest(largest_magnitude(x)));
    uint4 packed = x.pack(inverse_power_of_two(scale), bf16);
    if constexpr (tiled) {
      float total = 0;
      UNROLL for (int i = 0; i < 8; ++i) total += from_f16(word_of(packed, i / 2) >> i % 2 * 16);
      total = warp_reduce<2>(total, Sum{});
      if (lane % 2 == 0) sixteens()[span * 16 + lane / 2] = total;
      packed = {packed.x, packed.z, packed.y, packed.w};
    }
    octets_[span * warp_size + (tiled ? lane % 8 * 4 + lane / 8 : lane)] = packed;
    if (lane == 0) scales()[span] = scale;
  }

  uint4* octets_;
  Rows input_;
  LeadingNorm<width, warps> leading_;
  Octet weights_[batch];
};
