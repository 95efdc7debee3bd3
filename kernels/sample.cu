// Sampling as plugin_sampling.h defines it. The grid is (slices, rows). Each block finds the best logit of its slice,
// and the last to finish does the rest alone, which for a greedy row is almost nothing. Bound by latency.
#include "functions.cuh"

constexpr int most_candidates = 2048;

// Unsigned integers in the order of the floats.
INLINE u32 rank_of(float value) {
  const u32 bits = __float_as_uint(value + 0.f);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

INLINE float value_of(u32 rank) { return __uint_as_float(rank >> 31 ? rank & 0x7FFFFFFFu : ~rank); }

// The larger of two entries has the larger value or, on a tie, the lower index.
INLINE u64 entry_of(float value, u32 index) { return u64{rank_of(value)} << 32 | ~index; }
INLINE u32 index_of(u64 entry) { return ~u32(entry); }

// The whole row, or the few tokens that top-k may keep.
struct Candidates {
  const float* logits;
  const u32* tokens;  // null for the whole row
  int count;

  INLINE u32 token(int i) const { return tokens ? tokens[i] : i; }

  // The k-th largest logit, found bit by bit.
  INLINE float kth_largest(int k) const {
    u32 rank = 0;
    for (u32 bit = 1u << 31; bit != 0; bit >>= 1) {
      int above = 0;
      for (int i = threadIdx.x; i < count; i += blockDim.x) above += rank_of(logits[i]) >= (rank | bit);
      if ((count <= blockDim.x ? __syncthreads_count(above) : block_reduce(above, Sum{})) >= k) rank |= bit;
    }
    return value_of(rank);
  }

  // The weight of the tokens from a rank up, in fixed point, so that their order does not matter.
  INLINE u64 weight_from(u32 rank, float top, float temperature) const {
    u64 sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const float logit = logits[i];
      if (rank_of(logit) >= rank) sum += u64(expf((logit - top) / temperature) * 1099511627776.f);
    }
    return block_reduce(sum, Sum{});
  }
};

// The winner of the draw among the tokens from a rank up.
INLINE u32 draw(const Candidates& candidates, u32 rank, float top, const SamplingRow& row) {
  constexpr float hopeless = -20;  // the noise lies between -2.9 and 16.7
  u64 best = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < candidates.count; i += blockDim.x) {
    const float logit = candidates.logits[i], log_weight = (logit - top) / row.temperature;
    if (rank_of(logit) < rank || log_weight < hopeless || expf(log_weight) < row.min_p) continue;
    const u32 token = candidates.token(i), word = word_of(philox(row.seed, token / 4, row.position), token % 4);
    best = max(best, entry_of(log_weight - logf(-logf(((word >> 9) + 0.5f) / 8388608.f)), token));
  }
  return index_of(block_reduce(best, Largest{}));
}

// No logit below the k-th best of the slices' bests is among the top k, which usually leaves few more than k.
INLINE Candidates narrow_down(const Candidates& all, const float* slice_tops, int slice_size, int k) {
  __shared__ float logits[most_candidates];
  __shared__ u32 tokens[most_candidates];
  __shared__ int count;
  if (k > sampling_slices) return all;
  if (threadIdx.x == 0) count = 0;
  const float bound = Candidates{slice_tops, nullptr, sampling_slices}.kth_largest(k);
  for (int slice = warp_index(); slice < sampling_slices; slice += blockDim.x / warp_size) {
    if (slice_tops[slice] < bound) continue;
    const int end = min(all.count, (slice + 1) * slice_size);
    for (int first = slice * slice_size + lane_index(); first < end; first += 16 * warp_size) {
      float loaded[16];
      UNROLL for (int i = 0; i < 16; ++i) loaded[i] = all.logits[min(first + i * warp_size, end - 1)];
      UNROLL for (int i = 0; i < 16; ++i) {
        if (first + i * warp_size >= end || loaded[i] < bound) continue;
        const int place = atomicAdd(&count, 1);
        if (place < most_candidates) logits[place] = loaded[i], tokens[place] = first + i * warp_size;
      }
    }
  }
  __syncthreads();
  return count <= most_candidates ? Candidates{logits, tokens, count} : all;
}

INLINE u32 sample_row(const Candidates& all, const float* slice_tops, int slice_size, float top,
                      const SamplingRow& row) {
  Candidates candidates = all;
  u32 rank = 0;
  if (row.top_k > 0 && row.top_k < all.count) {
    candidates = narrow_down(all, slice_tops, slice_size, row.top_k);
    rank = rank_of(candidates.kth_largest(row.top_k));
  }
  if (row.top_p >= 1) return draw(candidates, rank, top, row);

  // The winner among more tokens than top-p keeps is, if it is kept, also the winner among those. If it is not, neither
  // is any token below it. So no sort is needed, and a second draw is rare.
  const double budget = double(row.top_p) * candidates.weight_from(rank, top, row.temperature);
  while (true) {
    const u32 token = draw(candidates, rank, top, row);
    if (all.logits[token] == top) return token;
    rank = rank_of(all.logits[token]) + 1;
    if (candidates.weight_from(rank, top, row.temperature) < budget) return token;
  }
}

KERNEL(sampling_threads) sample(const SampleParameters p) {
  __shared__ float slice_tops[sampling_slices];
  const SamplingRow row = p.rows[blockIdx.y];
  begin_kernel();
  float* logits = p.logits + u64(blockIdx.y) * p.vocabulary;
  SliceBest* slices = p.slices + blockIdx.y * sampling_slices;
  const int slice_size = divide_up(p.vocabulary, sampling_slices);
  const int begin = blockIdx.x * slice_size, end = min(p.vocabulary, begin + slice_size);

  bool non_finite = false;
  for (int i = threadIdx.x; i < row.adjustments; i += blockDim.x) {
    const Adjustment adjustment = p.adjustments[row.first_adjustment + i];
    if (adjustment.token < begin || adjustment.token >= end) continue;
    float& logit = logits[adjustment.token];
    logit = __fadd_rn(logit > 0 ? logit / adjustment.factor : logit * adjustment.factor, adjustment.offset);
  }
  __syncthreads();
  u64 best = entry_of(-infinity(), 0);
  for (int i = begin + threadIdx.x; i < end; i += blockDim.x) {
    non_finite |= !(logits[i] < infinity());
    best = max(best, entry_of(logits[i], i));
  }
  best = block_reduce(best, Largest{});
  non_finite = __syncthreads_or(non_finite);
  if (threadIdx.x == 0) slices[blockIdx.x] = {value_of(best >> 32), {index_of(best), non_finite}};
  if (!arrives_last(p.arrivals + blockIdx.y, sampling_slices)) return;

  const SliceBest slice = slices[threadIdx.x % sampling_slices];
  if (threadIdx.x < sampling_slices) slice_tops[threadIdx.x] = slice.logit;
  best = block_reduce(entry_of(slice.logit, slice.sample.token), Largest{});
  const float top = value_of(best >> 32);
  Sample result = {index_of(best), __syncthreads_or(slice.sample.non_finite) || top == -infinity()};
  if (row.temperature > 0 && !result.non_finite) {
    result.token = sample_row({logits, nullptr, p.vocabulary}, slice_tops, slice_size, top, row);
  }
  if (threadIdx.x == 0) p.samples[blockIdx.y] = p.host_samples[blockIdx.y] = result;
}

// Puts the previous step's tokens in place of the ids that stand for them.
KERNEL(256) feed(const FeedParameters p) {
  begin_kernel();
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < p.count && p.ids[i] < 0) p.ids[i] = p.samples[-1 - p.ids[i]].token;
}
