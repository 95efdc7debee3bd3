// A whole projection for one token (TOKEN_TILES 0) or for 8 * TOKEN_TILES at a time, on tensor cores. Bound by reading
// the weights.
//
// There is one block a multiprocessor, with an even share of the jobs; a job is 16 or 32 rows of one matrix. The
// block's warps form a grid: each row of warps takes a job, and its columns share out that job's tiles. A warp streams
// its tiles through a ring of its own in shared memory, and starts to before the previous kernel has ended.
//
// With TOP_K, one token's chosen experts make one matrix: gate and up one below the other, and down side by side. The
// first kernel weighs its results, so that the second has only to add.
#include "staged_input.cuh"

constexpr bool single = TOKEN_TILES == 0;
constexpr int token_tiles = single ? 1 : TOKEN_TILES;
constexpr int block_tokens = single ? 1 : 8 * TOKEN_TILES;
constexpr int job_rows = single ? tile_rows : batch_job_rows;
constexpr int partial_stride = job_rows + partial_padding;
constexpr int partial_floats = block_tokens * partial_stride;

constexpr int top_k = TOP_K, ranks = larger(1, top_k);
constexpr bool experts_below = top_k > 0 && static_cast<Finish>(FINISH) == Finish::gate;
constexpr bool experts_beside = top_k > 0 && !experts_below;

using Ring = TileRing<job_rows / tile_rows>;
using Input =
    StagedInput<larger(1, WIDTH), static_cast<NormKind>(NORM), LEADING_NORM, larger(1, ROW_WARPS* COLUMN_WARPS)>;

// With one token the bookkeeping would cost as many instructions as the arithmetic, so the shape is compiled in.
INLINE int row_warps_of(const ProductParameters& p) { return single ? ROW_WARPS : p.row_warps; }
INLINE int column_warps_of(const ProductParameters& p) { return single ? COLUMN_WARPS : p.column_warps; }
INLINE int chunks_of(const ProductParameters& p) {
  return single ? divide_up(WIDTH, chunk_columns) : p.parts[0].weight.chunks;
}
INLINE Finish finish_of(const ProductParameters& p) { return single ? static_cast<Finish>(FINISH) : p.finish; }
INLINE int jobs_each(const ProductParameters& p) { return finish_of(p) == Finish::gate ? 2 : 1; }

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

struct Choice {
  int expert;
  float weight;
};

__shared__ Choice choices[ranks];

// An id that names no expert becomes expert 0 with no weight.
INLINE void read_choices(const Choices& source) {
  if (threadIdx.x < ranks) {
    const int id = __ldcg(source.ids + threadIdx.x);
    const float weight = __ldcg(source.weights + threadIdx.x);
    choices[threadIdx.x] = names_expert(source, id) ? Choice{id, weight} : Choice{0, 0};
  }
  __syncthreads();
}

struct Job {
  int part;
  int first_row;
  int rank = 0;  // of its expert among the choices
};

// Gate and up jobs alternate, so that the two halves of a result meet in one round.
INLINE Job job_at(const ProductParameters& p, u32 index) {
  if constexpr (experts_below) return {int(index % 2), int(index / 2 / ranks * job_rows), int(index / 2 % ranks)};
  if (finish_of(p) == Finish::gate) return {int(index % 2), int(index / 2 * job_rows)};
  if (finish_of(p) != Finish::store || experts_beside) return {0, int(index * job_rows)};
  const int part = (index >= p.parts[1].first_job) + (index >= p.parts[2].first_job);
  return {part, int(index - p.parts[part].first_job) * job_rows};
}

// A warp's tiles, in the order in which it will multiply them.
class TileStream {
 public:
  INLINE TileStream(const ProductParameters& p, Ring ring, int job, int end_job, int first_chunk)
      : p_(p), ring_(ring), job_(job), end_job_(end_job), first_chunk_(first_chunk) {
    open_job();
#pragma unroll 1
    for (int stage = 0; stage < product_stages; ++stage) fetch();
  }

  INLINE const u8* front() const { return ring_.front(); }

  INLINE void pop() {
    __syncwarp();
    fetch();
  }

 private:
  INLINE int stored_chunks() const { return chunks_of(p_) / (experts_beside ? top_k : 1); }

  INLINE void fetch() {
    if (job_ < end_job_) {
      with_format(format_, [&](auto known) { request<decltype(known)::format>(); });
      chunk_ += column_warps_of(p_);
      if (chunk_ >= chunks_of(p_)) {
        job_ += row_warps_of(p_);
        open_job();
      }
    }
    ring_.commit();
  }

  INLINE void open_job() {
    if (job_ >= end_job_) return;
    const Job job = job_at(p_, job_);
    const Matrix& weight = p_.parts[job.part].weight;
    const int first_row = job.first_row + (experts_below ? choices[job.rank].expert * weight.padded_rows() : 0);
    format_ = weight.format;
    chunk_ = first_chunk_;
    with_format(format_,
                [&](auto known) { band_ = band_at<decltype(known)::format>(weight, first_row, stored_chunks()); });
  }

  template <Format format>
  INLINE void request() const {
    constexpr int tile_bytes = layout_of(format).tile_bytes();
    const u32 chunks = stored_chunks(), band_bytes = chunks * tile_bytes;
    if constexpr (experts_beside) {
      const u32 bands = choices[chunk_ / chunks].expert * (p_.parts[0].weight.padded_rows() / tile_rows);
      ring_.request<format, format>(band_ + u64(bands) * band_bytes, nullptr, chunk_ % chunks, chunks);
    } else {
      ring_.request<format, format>(band_, band_ + band_bytes, chunk_, chunks);
    }
  }

  const ProductParameters& p_;
  Ring ring_;
  int job_, end_job_, first_chunk_, chunk_;
  Format format_;
  const u8* band_;
};

// What an element needs beside its sums: its bias, and the residual, the factor or the bias of up.
struct Extras {
  float bias = 0;
  float other = 0;
};

// One element of a round's results.
class Result {
 public:
  INLINE Result(const ProductParameters& p, int element, int first_job, int end_job)
      : p_(p),
        job_slot_(element / (job_rows * block_tokens) * jobs_each(p)),
        job_(job_at(p, first_job + job_slot_)),
        in_partial_(element / job_rows % block_tokens * partial_stride + element % job_rows),
        row_(job_.first_row + element % job_rows),
        token_(single ? 0 : blockIdx.y * block_tokens + element / job_rows % block_tokens),
        exists_(job_slot_ < row_warps_of(p) && first_job + job_slot_ < end_job && row_ < rows() &&
                (single || token_ < p.tokens)) {}

  INLINE Extras extras() const {
    if (!exists_) return {};
    const auto bias = [&](int part, int rank) {
      return p_.parts[part].bias ? p_.parts[part].bias[(top_k > 0 ? choices[rank].expert * rows() : 0) + row_] : 0;
    };
    Extras extras;
    if constexpr (experts_beside) {
      UNROLL for (int rank = 0; rank < top_k; ++rank) extras.bias += choices[rank].weight * bias(0, rank);
    } else {
      extras.bias = bias(job_.part, job_.rank);
    }
    if (finish_of(p_) == Finish::gate) extras.other = bias(1, job_.rank);
    if (finish_of(p_) >= Finish::add) extras.other = p_.other[u64(token_) * p_.other_stride + row_];
    return extras;
  }

  INLINE void store(const float* partials, float factor, Extras extras) const {
    if (!exists_) return;
    if (!single && p_.token_scales) factor = p_.token_scales[token_];
    const Finish finish = finish_of(p_);
    float value = sum(partials, 0) * factor + extras.bias;
    if constexpr (experts_below) {
      value = apply(p_.gating, value, sum(partials, 1) * factor + extras.other);
      const float weight = choices[job_.rank].weight;
      p_.parts[0].output[job_.rank * p_.other_stride + row_] = weight == 0 ? 0 : weight * value;
    } else {
      if (finish == Finish::add) value += extras.other;
      if (finish != Finish::add && finish != Finish::store) value = apply(p_.gating.function, value);
      if (finish == Finish::gate) value *= sum(partials, 1) * factor + extras.other;
      if (finish == Finish::multiply) value *= extras.other;
      p_.parts[job_.part].output[u64(token_) * rows() + row_] = value;
    }
  }

 private:
  INLINE int rows() const { return p_.parts[job_.part].weight.rows; }

  INLINE float sum(const float* partials, int step) const {
    const float* first = partials + (job_slot_ + step) * column_warps_of(p_) * partial_floats + in_partial_;
    float sum = 0;
    UNROLL for (int warp = 0; warp < (single ? single_product_warps : batch_product_warps); ++warp) {
      if (warp < column_warps_of(p_)) sum += first[warp * partial_floats];
    }
    return single ? sum : sum * inverse_power_of_two(p_.parts[job_.part + step].weight.gain);
  }

  const ProductParameters& p_;
  int job_slot_;
  Job job_;
  int in_partial_, row_, token_;
  bool exists_;
};

// A warp's share of one job, into its partial sums.
INLINE void multiply_job(const ProductParameters& p, const Matrix& weight, const Input& input, TileStream& stream,
                         int first_chunk, float* partials) {
  const int lane = lane_index(), chunks = chunks_of(p), tile_stride = chunks * lane_octets * warp_size;
  const uint4* x = reinterpret_cast<const uint4*>(p.narrowed) + u64(blockIdx.y) * token_tiles * tile_stride + lane;
  float2 total = {};
  float sums[2][token_tiles][4] = {};

  // A chunk of floats is too short to hide the latency of its activations, so those are loaded one chunk ahead.
  constexpr bool loads_ahead = !single && !tiled && token_tiles <= 4;
  uint4 current[token_tiles * lane_octets], ahead[token_tiles * lane_octets] = {};
  const auto load_ahead = [&](int chunk) {
    UNROLL for (int i = 0; i < token_tiles * lane_octets; ++i) {
      current[i] = ahead[i];
      if (chunk < chunks)
        ahead[i] = x[i / lane_octets * tile_stride + (chunk * lane_octets + i % lane_octets) * warp_size];
    }
  };
  if constexpr (loads_ahead) load_ahead(first_chunk);

  for (int chunk = first_chunk; chunk < chunks; chunk += column_warps_of(p)) {
    if constexpr (loads_ahead) load_ahead(chunk + column_warps_of(p));
    const u8* stage = stream.front();
    with_format(weight.format, [&](auto known) {
      constexpr Format format = decltype(known)::format;
      if constexpr (single) {
        input.multiply<format>(stage, weight, chunk, total);
      } else if constexpr (loads_ahead) {
        multiply_bands<format, format>(stage, weight, weight, {current, 1, lane_octets}, sums);
      } else {
        multiply_bands<format, format>(stage, weight, weight,
                                       {x + chunk * lane_octets * warp_size, warp_size, tile_stride}, sums);
      }
    });
    stream.pop();
  }

  if constexpr (single) {
    if constexpr (tiled) total = {warp_reduce<4>(total.x, Sum{}), warp_reduce<4>(total.y, Sum{})};
    if (lane % 4 < 2) partials[lane % 4 * 8 + lane / 4] = lane % 4 == 0 ? total.x : total.y;
  } else {
    UNROLL for (int i = 0; i < 2 * token_tiles * 4; ++i) {
      const int band = i / 4 / token_tiles, tile = i / 4 % token_tiles;
      partials[(tile * 8 + lane % 4 * 2 + i % 2) * partial_stride + band * tile_rows + i / 2 % 2 * 8 + lane / 4] =
          sums[band][tile][i % 4];
    }
  }
}

// The down product reads each expert's results in whole chunks.
INLINE void clear_padding(const ProductParameters& p) {
  for (int column = p.parts[0].weight.rows + threadIdx.x; column < p.other_stride; column += blockDim.x) {
    for (int rank = 0; rank < top_k; ++rank) p.parts[0].output[rank * p.other_stride + column] = 0;
  }
}

KERNEL((single ? single_product_warps : batch_product_warps) * warp_size, TOKEN_TILES <= 2 ? 2 : 1)
product(const __grid_constant__ ProductParameters p) {
  extern __shared__ __align__(128) u8 shared[];
  __shared__ u64 barriers[single_product_warps][product_stages];
  const int warp = warp_index(), warps = row_warps_of(p) * column_warps_of(p);
  const int job_slot = warp / column_warps_of(p), first_chunk = warp % column_warps_of(p);
  const int results = p.jobs / jobs_each(p), round_results = row_warps_of(p) / jobs_each(p) * job_rows * block_tokens;
  const int first_job = blockIdx.x * results / gridDim.x * jobs_each(p);
  const int end_job = (blockIdx.x + 1) * results / gridDim.x * jobs_each(p);

  // With one token the partial sums have two buffers, which saves a barrier a round.
  float* partial_buffers = reinterpret_cast<float*>(shared + warps * Ring::bytes);
  if constexpr (!experts_below) let_next_kernel_start();
  Input input(p.input, p.leading, partial_buffers + 2 * warps * partial_floats);

  // The down product starts only now that the choices are made, so it may read them before its own wait.
  if constexpr (experts_below) {
    wait_for_earlier_kernels();
    let_next_kernel_start();
  }
  if constexpr (top_k > 0) read_choices(p.choices);
  TileStream stream(p, {shared + warp * Ring::bytes, barriers[warp]}, first_job + job_slot, end_job, first_chunk);
  if constexpr (!experts_below) wait_for_earlier_kernels();
  if (experts_below && blockIdx.x == 0) clear_padding(p);
  if (first_job == end_job) return;

  float factor = 1;
  if constexpr (single) {
    input.fill();
    if (warp * warp_size < round_results) factor = input.factor();
  }

  int buffer = 0;
  for (int round_job = first_job; round_job < end_job; round_job += row_warps_of(p)) {
    float* partials = partial_buffers + buffer * warps * partial_floats;
    Extras extras;  // loaded now, so that their latency passes during the product
    if (single && threadIdx.x < round_results) extras = Result(p, threadIdx.x, round_job, end_job).extras();
    if (round_job + job_slot < end_job) {
      multiply_job(p, p.parts[job_at(p, round_job + job_slot).part].weight, input, stream, first_chunk,
                   partials + warp * partial_floats);
    }
    __syncthreads();

    if constexpr (single) {
      if (threadIdx.x < round_results) Result(p, threadIdx.x, round_job, end_job).store(partials, factor, extras);
      buffer ^= 1;
    } else {
      for (int i = threadIdx.x; i < round_results; i += blockDim.x) {
        const Result result(p, i, round_job, end_job);
        result.store(partials, 1, result.extras());
      }
      __syncthreads();
    }
  }
}
