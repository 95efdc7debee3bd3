// Flash attention over any step, after `append`. Bound by the tensor cores.
//
// A sequence's rows are its (token, head) pairs for one KV head, so the heads of a group share each read of the cache.
// A block takes 64 * ROW_TILES rows and KEYS keys at a time: values load while it scores, and the next keys while it
// sums.
#include "attention_tiles.cuh"

constexpr int row_tiles = ROW_TILES, keys = KEYS;
constexpr int threads = flash_warps * warp_size, warp_rows = 16 * row_tiles, block_rows = flash_warps * warp_rows;

// Sequence s has the blocks from here on, which leaves room for all of its rows and needs no table.
INLINE int first_block(const AttentionParameters& p, int s) {
  return p.sequences[s].first_token * (p.heads / p.kv_heads) / block_rows + s;
}

KERNEL(threads, 2) attend(const __grid_constant__ AttentionParameters p) {
  extern __shared__ __align__(16) u16 shared[];
  u16 *queries = shared, *key_tile = queries + block_rows * key_row, *value_tile = key_tile + keys * key_row;
  begin_kernel();

  // Late rows see the most keys, so their blocks go first.
  const int kv_head = blockIdx.x % p.kv_heads, block = (gridDim.x - 1 - blockIdx.x) / p.kv_heads;
  int s = 0;
  for (int after = p.sequence_count; after - s > 1;) {
    const int middle = (s + after) / 2;
    (first_block(p, middle) <= block ? s : after) = middle;
  }
  const Sequence sequence = p.sequences[s];
  const int group = p.heads / p.kv_heads, rows = sequence.tokens * group;
  const int first_row = (block - first_block(p, s)) * block_rows;
  if (first_row >= rows) return;

  const CachedHead cached(p, sequence, kv_head);
  const auto reach_of_row = [&](int row) {
    return reach_of(p, cached.past + min(row, rows - 1) / group, cached.past + sequence.tokens);
  };
  const auto head_index = [&](int row) {
    return u64(sequence.first_token + row / group) * p.heads + kv_head * group + row % group;
  };
  const Reach first = reach_of_row(first_row), last = reach_of_row(first_row + block_rows - 1);
  const int begin = first.begin / keys * keys, end = last.end;

  for (int i = threadIdx.x; i < block_rows * (key_stride / 8); i += threads) {
    const int row = i / (key_stride / 8), column = i % (key_stride / 8) * 8;
    copy_16(queries + row * key_row + column,
            reinterpret_cast<const u16*>(p.queries) + head_index(min(first_row + row, rows - 1)) * key_stride + column);
  }
  copy_keys<keys, threads>(key_tile, cached.key(begin), end - begin, threadIdx.x);
  commit_copies();

  const int warp_row = warp_index() * warp_rows, lane_row = first_row + warp_row + lane_index() / 4;
  WarpAttention<row_tiles, keys> attention;
  for (int index = begin; index < end; index += keys) {
    const u8 *values = cached.value(index), *next_keys = cached.key(min(index + keys, end - 1));
    wait_for_copies<0>();
    __syncthreads();
    copy_values<keys, threads>(value_tile, values, end - index, threadIdx.x);
    commit_copies();
    attention.score(p, queries + warp_row * key_row, key_tile);

    wait_for_copies<0>();
    __syncthreads();
    if (index + keys < end) copy_keys<keys, threads>(key_tile, next_keys, end - index - keys, threadIdx.x);
    commit_copies();
    if (index < last.begin || index + keys > first.end) {
      attention.each_score([&](float& score, int tile, int half, int key) {
        const Reach reach = reach_of_row(lane_row + tile * 16 + half * 8);
        if (index + key < reach.begin || index + key >= reach.end) score = -infinity();
      });
    }
    attention.weigh();
    attention.accumulate(value_tile);
  }

  UNROLL for (int tile = 0; tile < row_tiles; ++tile) {
    UNROLL for (int half = 0; half < 2; ++half) {
      const int row = lane_row + tile * 16 + half * 8;
      const float total = warp_reduce<4>(attention.totals[tile][half], Sum{});
      if (row >= rows) continue;
      const float factor = share_of_sum(p, kv_head * group + row % group, attention.tops[tile][half], total);
      float* output = p.output + head_index(row) * value_size + slice_begin();
      UNROLL for (int n = 0; n < slice_stride / 8; ++n) {
        const int column = n * 8 + lane_index() % 4 * 2;
        const float2 pair = {attention.sums[tile][n][half * 2] * factor,
                             attention.sums[tile][n][half * 2 + 1] * factor};
        if constexpr (value_size % 2 == 0) {
          if (column < slice_size) *reinterpret_cast<float2*>(output + column) = pair;
        } else {
          if (column < slice_size) output[column] = pair.x;
          if (column + 1 < slice_size) output[column + 1] = pair.y;
        }
      }
    }
  }
}
