// A whole projection for one token (TOKEN_TILES 0) or for 8 * TOKEN_TILES at a time, on tensor cores. Bound by reading
// the weights, which are in FORMAT_0, FORMAT_1 or FORMAT_2: all tiled, or all one 16-bit float.
//
// There is one block a multiprocessor, with an even share of the jobs; a job is 16 or 32 rows of one matrix. The
// block's warps form a grid: each row of warps takes a job, and its columns share out that job's tiles. A warp streams
// its tiles through a ring of its own in shared memory, and starts to before the previous kernel has ended.
//
// A quant masked out of its word is already an f16: the subnormal quant * 2^-24. So one multiply-add decodes two
// weights, by scale * gain * 2^24. The matrix's gain keeps that factor finite, and is divided out of the sums.
#include "functions.cuh"
#include "weights.cuh"

constexpr Format format_0 = Format::FORMAT_0, format_1 = Format::FORMAT_1, format_2 = Format::FORMAT_2;
constexpr bool single = TOKEN_TILES == 0;
constexpr bool tiled = layout_of(format_0).tiled();
constexpr bool bf16 = format_0 == Format::bf16;
constexpr int token_tiles = single ? 1 : TOKEN_TILES;
constexpr int block_tokens = single ? 1 : 8 * TOKEN_TILES;
constexpr int job_rows = single ? tile_rows : batch_job_rows;
constexpr int job_tiles = job_rows / tile_rows;
constexpr int chunk_columns = layout_of(format_0).columns();
constexpr int lane_octets = chunk_columns / 32;
constexpr int partial_stride = job_rows + partial_padding;
constexpr int partial_floats = block_tokens * partial_stride;

constexpr int larger(int a, int b) { return a > b ? a : b; }
constexpr int slot_bytes = larger(layout_of(format_0).tile_bytes(),
                                  larger(layout_of(format_1).tile_bytes(), layout_of(format_2).tile_bytes()));
constexpr int stage_bytes = job_tiles * slot_bytes;

using Sums = float[job_tiles][token_tiles][4];

template <Format value>
struct Known {
  static constexpr Format format = value;
};

template <typename Action>
INLINE void with_format(Format format, Action action) {
  if (format_1 != format_0 && format == format_1) return action(Known<format_1>{});
  if (format_2 != format_1 && format == format_2) return action(Known<format_2>{});
  action(Known<format_0>{});
}

struct Job {
  int part;
  int first_row;
};

// Gate and up jobs alternate, so that the two halves of a result meet in one round.
INLINE Job job_at(const ProductParameters& p, int index) {
  if (p.finish == Finish::gate) return {index % 2, index / 2 * job_rows};
  const int part = (index >= p.parts[1].first_job) + (index >= p.parts[2].first_job);
  return {part, (index - p.parts[part].first_job) * job_rows};
}

// Copies a warp's tiles to its ring, in the order in which it will multiply them.
class Fetcher {
 public:
  INLINE Fetcher(const ProductParameters& p, int job, int end_job, int first_chunk)
      : p_(p), job_(job), end_job_(end_job), first_chunk_(first_chunk) {
    open_job();
  }

  INLINE void fetch(u8* stage) {
    if (job_ < end_job_) {
      with_format(format_, [&](auto known) { copy<decltype(known)::format>(stage); });
      chunk_ += p_.column_warps;
      if (chunk_ >= p_.parts[0].weight.chunks) {
        job_ += p_.row_warps;
        open_job();
      }
    }
    commit_copies();
  }

 private:
  INLINE void open_job() {
    if (job_ >= end_job_) return;
    const Job job = job_at(p_, job_);
    const Matrix& weight = p_.parts[job.part].weight;
    format_ = weight.format;
    chunk_ = first_chunk_;
    with_format(format_, [&](auto known) {
      constexpr int bytes = layout_of(decltype(known)::format).tile_bytes();
      rows_ = weight.data + u64(job.first_row / tile_rows) * weight.chunks * bytes;
    });
  }

  template <Format format>
  INLINE void copy(u8* stage) const {
    constexpr int bytes = layout_of(format).tile_bytes();
    const int lane = lane_index(), chunks = p_.parts[0].weight.chunks;
    UNROLL for (int tile = 0; tile < job_tiles; ++tile) {
      u8* slot = stage + tile * slot_bytes;
      if constexpr (tiled) {
        const u8* source = rows_ + (tile * chunks + chunk_) * bytes + lane * 16;
        UNROLL for (int offset = 0; offset < bytes; offset += 512) {
          if (offset + 512 <= bytes || offset + lane * 16 < bytes) copy_16(slot + offset + lane * 16, source + offset);
        }
      } else {
        // Eight lanes read a row's whole cache line, and scatter it to planes of [octet][half][lane].
        UNROLL for (int i = 0; i < 4; ++i) {
          const int row = i * 4 + lane / 8, piece = lane % 8;
          copy_16(slot + ((piece / 4 * 2 + row / 8) * warp_size + row % 8 * 4 + piece % 4) * 16,
                  rows_ + ((tile * tile_rows + row) * chunks + chunk_) * 128 + piece * 16);
        }
      }
    }
  }

  const ProductParameters& p_;
  int job_, end_job_, first_chunk_, chunk_;
  Format format_;
  const u8* rows_;
};

// One octet of both halves as 16-bit floats: the left operands of two tensor-core products.
template <Format format>
INLINE void decode_octet(const u8* slot, int octet, float gain, u32 (&operands)[2][4]) {
  UNROLL for (int half = 0; half < 2; ++half) {
    u32 pairs[4];
    if constexpr (tiled) {
      using T = Tile<format>;
      const T tile{slot, lane_index()};
      const float2 scale = tile.scale(half, octet / T::group_octets, gain);
      const float even = scale.x * 16777216.f, odd = scale.x * (16777216.f / T::odd_pair_factor);
      const u32 factors[] = {pack_f16(even, even), pack_f16(odd, odd)}, offset = pack_f16(scale.y, scale.y);
      tile.quants(half, octet, pairs);
      UNROLL for (int i = 0; i < 4; ++i) pairs[i] = multiply_add_f16(pairs[i], factors[i % 2], offset);
    } else {
      const uint4 stored = reinterpret_cast<const uint4*>(slot)[(octet * 2 + half) * warp_size + lane_index()];
      UNROLL for (int i = 0; i < 4; ++i) pairs[i] = word_of(stored, i);
    }
    UNROLL for (int i = 0; i < 4; ++i) operands[i / 2][i % 2 * 2 + half] = pairs[i];
  }
}

// `x` is this lane's first octet of activations for the chunk. One token fills all eight columns of the right operand.
template <Format format>
INLINE void multiply_chunk(const u8* stage, float gain, const uint4* x, int token_tile_stride, Sums& sums) {
  float second[4] = {};  // with one token, a second chain of sums hides the tensor cores' latency
  UNROLL for (int octet = 0; octet < lane_octets; ++octet) {
    u32 operands[job_tiles][2][4];
    UNROLL for (int r = 0; r < job_tiles; ++r) decode_octet<format>(stage + r * slot_bytes, octet, gain, operands[r]);
    UNROLL for (int t = 0; t < token_tiles; ++t) {
      const uint4 b = single ? x[octet * 4] : x[t * token_tile_stride + octet * warp_size];
      UNROLL for (int r = 0; r < job_tiles; ++r) multiply_tiles<bf16>(sums[r][t], operands[r][0], b.x, b.y);
      UNROLL for (int r = 0; r < job_tiles; ++r) {
        multiply_tiles<bf16>(single ? second : sums[r][t], operands[r][1], b.z, b.w);
      }
    }
  }
  if constexpr (single) {
    sums[0][0][0] += second[0];
    sums[0][0][2] += second[2];
  }
}

// The one token's activations in shared memory, as 16-bit floats with a scale for each 256.
struct StagedInput {
  uint4* octets;
  float* scales;
  float* squares;  // for each warp

  // An RMS norm's factor is left for `factor` to apply to the sums, which saves a pass and a barrier here.
  INLINE void fill(const Rows& input) const {
    constexpr int batch = 4;  // loads in flight
    const int lane = lane_index(), warps = blockDim.x / warp_size, spans = divide_up(input.width, tile_columns);
    RowStatistics statistics;
    if (input.norm.kind == NormKind::centred) statistics = measure_row(input.data, input.width, input.norm);
    float sum = 0;
    const auto stage = [&](int span, Octet x) {
      UNROLL for (int i = 0; i < 8; ++i) sum += x.at[i] * x.at[i];
      x = normalize_octet(x, span * tile_columns + lane * 8, input, statistics);
      const float scale = bf16 ? 1 : f16_scale(warp_largest(largest_magnitude(x)));
      octets[span * warp_size + (tiled ? lane % 8 * 4 + lane / 8 : lane)] = x.pack(inverse_power_of_two(scale), bf16);
      if (lane == 0) scales[span] = scale;
    };
    for (int first = warp_index(); first < spans; first += batch * warps) {
      Octet x[batch];
      UNROLL for (int i = 0; i < batch; ++i) {
        x[i] = load_octet(input.data, (first + i * warps) * tile_columns + lane * 8, input.width);
      }
      UNROLL for (int i = 0; i < batch; ++i) {
        if (first + i * warps < spans) stage(first + i * warps, x[i]);
      }
    }
    if (input.norm.kind == NormKind::rms) {
      sum = warp_reduce(sum, Sum{});
      if (lane == 0) squares[threadIdx.x / warp_size] = sum;
    }
    __syncthreads();
  }

  INLINE float factor(const Rows& input) const {
    if (input.norm.kind != NormKind::rms) return 1;
    const float sum = warp_reduce(lane_index() < blockDim.x / warp_size ? squares[lane_index()] : 0.f, Sum{});
    return rsqrtf(sum / input.width + input.norm.epsilon);
  }

  static INLINE float warp_largest(float magnitude) {
#if TIER >= 80
    u32 bits;
    asm("redux.sync.max.u32 %0, %1, 0xffffffff;" : "=r"(bits) : "r"(__float_as_uint(magnitude)));
    return __uint_as_float(bits);
#else
    return warp_reduce(magnitude, Largest{});
#endif
  }
};

// One element of a round's results.
struct Result {
  int job_slot;
  int row_in_job;
  int token_in_block;
  int part;
  int row;
  int token;
  bool exists;

  INLINE Result(const ProductParameters& p, int element, int first_job, int end_job) {
    const int jobs_each = p.finish == Finish::gate ? 2 : 1;
    row_in_job = element % job_rows;
    token_in_block = element / job_rows % block_tokens;
    job_slot = element / (job_rows * block_tokens) * jobs_each;
    const Job job = job_at(p, first_job + job_slot);
    part = job.part;
    row = job.first_row + row_in_job;
    token = blockIdx.y * block_tokens + token_in_block;
    exists =
        job_slot < p.row_warps && first_job + job_slot < end_job && row < p.parts[part].weight.rows && token < p.tokens;
  }

  INLINE u64 offset(const ProductParameters& p) const { return u64(token) * p.parts[part].weight.rows + row; }

  // The bias and the residual.
  INLINE float addend(const ProductParameters& p) const {
    if (!exists) return 0;
    const float* bias = p.parts[part].bias;
    return (bias ? bias[row] : 0) + (p.finish == Finish::add ? p.residual[offset(p)] : 0);
  }

  INLINE float sum(const ProductParameters& p, const float* partials, int step) const {
    const float* first =
        partials + (job_slot + step) * p.column_warps * partial_floats + token_in_block * partial_stride + row_in_job;
    float sum = 0;
    for (int warp = 0; warp < p.column_warps; ++warp) sum += first[warp * partial_floats];
    return sum * inverse_power_of_two(p.parts[part + step].weight.gain);
  }

  INLINE void store(const ProductParameters& p, const float* partials, float factor, float addend) const {
    if (!exists) return;
    if (!single && p.token_scales) factor = p.token_scales[token];
    float value = apply(p.function, sum(p, partials, 0) * factor + addend);
    if (p.finish == Finish::gate) value *= sum(p, partials, 1) * factor + (p.parts[1].bias ? p.parts[1].bias[row] : 0);
    p.parts[part].output[offset(p)] = value;
  }
};

INLINE void store_partials(float* partials, const Sums& sums) {
  const int row = lane_index() / 4, token = lane_index() % 4 * 2;
  UNROLL for (int r = 0; r < job_tiles; ++r) {
    UNROLL for (int t = 0; t < token_tiles; ++t) {
      UNROLL for (int i = 0; i < 4; ++i) {
        if (single && token + i % 2 > 0) continue;
        partials[(t * 8 + token + i % 2) * partial_stride + r * tile_rows + i / 2 * 8 + row] = sums[r][t][i];
      }
    }
  }
}

KERNEL((single ? single_product_warps : batch_product_warps) * warp_size, TOKEN_TILES <= 2 ? 2 : 1)
product(const __grid_constant__ ProductParameters p) {
  extern __shared__ __align__(16) u8 shared[];
  const int warp = warp_index(), warps = blockDim.x / warp_size, lane = lane_index();
  const int chunks = p.parts[0].weight.chunks, spans = divide_up(chunks * chunk_columns, tile_columns);
  const int job_slot = warp / p.column_warps, first_chunk = warp % p.column_warps;
  const int jobs_each = p.finish == Finish::gate ? 2 : 1, results = p.jobs / jobs_each;
  const int first_job = blockIdx.x * results / gridDim.x * jobs_each;
  const int end_job = (blockIdx.x + 1) * results / gridDim.x * jobs_each;

  // With one token the partial sums have two buffers, which saves a barrier a round.
  u8* ring = shared + warp * product_stages * stage_bytes;
  float* partial_buffers = reinterpret_cast<float*>(shared + warps * product_stages * stage_bytes);
  StagedInput staged;
  staged.octets = reinterpret_cast<uint4*>(partial_buffers + 2 * warps * partial_floats);
  staged.scales = reinterpret_cast<float*>(staged.octets + spans * warp_size);
  staged.squares = staged.scales + spans;

  let_next_kernel_start();
  if (single && p.input.norm.weight) {
    for (int i = threadIdx.x * 8; i < p.input.width; i += blockDim.x * 8) prefetch_to_l2(p.input.norm.weight + i);
  }
  Fetcher fetcher(p, first_job + job_slot, end_job, first_chunk);
  UNROLL for (int stage = 0; stage < product_stages; ++stage) fetcher.fetch(ring + stage * stage_bytes);
  wait_for_earlier_kernels();
  if (first_job == end_job) return;

  float factor = 1;
  if constexpr (single) {
    // Telling the compiler the norm and the alignment keeps this code short: it runs once, from a cold cache.
    Rows input = p.input;
    input.norm.kind = static_cast<NormKind>(NORM);
    if (WHOLE_OCTETS) input.width &= ~7;
    staged.fill(input);
    factor = staged.factor(input);
  }
  const int token_tile_stride = chunks * lane_octets * warp_size;
  const uint4* x =
      single ? staged.octets + lane % 4
             : reinterpret_cast<const uint4*>(p.narrowed) + u64(blockIdx.y) * token_tiles * token_tile_stride + lane;

  int stage = 0, buffer = 0;
  for (int round_job = first_job; round_job < end_job; round_job += p.row_warps) {
    float* partials = partial_buffers + buffer * warps * partial_floats;
    float early_addend = 0;  // loaded now, so that its latency passes during the product
    if (single && threadIdx.x < p.row_warps * job_rows)
      early_addend = Result(p, threadIdx.x, round_job, end_job).addend(p);

    if (round_job + job_slot < end_job) {
      const Matrix& weight = p.parts[job_at(p, round_job + job_slot).part].weight;
      Sums sums = {};
      for (int chunk = first_chunk; chunk < chunks; chunk += p.column_warps) {
        u8* tiles = ring + stage * stage_bytes;
        wait_for_copies<product_stages - 1>();
        __syncwarp();
        Sums unscaled = {};
        with_format(weight.format, [&](auto known) {
          multiply_chunk<decltype(known)::format>(tiles, weight.gain,
                                                  x + chunk * lane_octets * (single ? 4 : warp_size), token_tile_stride,
                                                  single ? unscaled : sums);
        });
        if constexpr (single) {
          const float scale = staged.scales[chunk / (tile_columns / chunk_columns)];
          sums[0][0][0] += unscaled[0][0][0] * scale;
          sums[0][0][2] += unscaled[0][0][2] * scale;
        }
        __syncwarp();
        fetcher.fetch(tiles);
        stage = stage + 1 == product_stages ? 0 : stage + 1;
      }
      store_partials(partials + warp * partial_floats, sums);
    }
    __syncthreads();

    if constexpr (single) {
      if (threadIdx.x < p.row_warps * job_rows)
        Result(p, threadIdx.x, round_job, end_job).store(p, partials, factor, early_addend);
      buffer ^= 1;
    } else {
      for (int i = threadIdx.x; i < p.row_warps / jobs_each * job_rows * block_tokens; i += blockDim.x) {
        const Result result(p, i, round_job, end_job);
        result.store(p, partials, 1, result.addend(p));
      }
      __syncthreads();
    }
  }
}
