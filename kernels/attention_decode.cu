// A whole attention block for sequences of one new token each: norms, rotation, the cache write and attention. Bound by
// latency at short contexts, and by reading the cache, once for all the heads of a group, at long ones.
//
// A block takes one split of one KV head of one sequence. Each of a block's WARPS warps streams tiles of 16 old keys
// and values through a ring of STAGES, and starts to before the projection has ended. The new token joins when the
// warps' results are merged. If a sequence is long enough for several splits, the last block to finish merges theirs.
#include "attention_tiles.cuh"

constexpr int warps = WARPS, stages = STAGES, tile_keys = 16;
constexpr int stage_elements = tile_keys * (key_row + value_row);
constexpr int warp_bytes = decode_warp_bytes(key_size, value_size, stages);
constexpr int partial_floats = value_size + 2;  // the sums, the top score and the total

// Merging splits costs about as much as four tiles a warp, so shorter sequences stay in one block.
constexpr int unsplit_tiles = 4 * warps;

struct NewToken {
  alignas(16) u16 queries[16 * key_row];
  u16 key[key_stride];
  u16 value[value_stride];
  float scores[16];
};

INLINE void prepare_token(const AttentionParameters& p, const CachedHead& cached, const RotationTables& tables,
                          int kv_head, bool appends, NewToken& token) {
  const int group = p.heads / p.kv_heads;
  for (int task = warp_index(); task < group + (appends ? 2 : 0); task += warps) {
    if (task < group) {
      prepare_head(p.query, kv_head * group + task, tables.query,
                   [&](int i, u16 x) { token.queries[task * key_row + i] = x; });
    } else if (task == group) {
      u16* key = cached.key(cached.past);
      prepare_head(p.key, kv_head, tables.key, [&](int i, u16 x) { token.key[i] = key[i] = x; });
    } else {
      u16* value = cached.value(cached.past);
      prepare_value(p, kv_head, [&](int i, u16 x) { token.value[i] = value[i] = x; });
    }
  }
}

INLINE void score_token(const AttentionParameters& p, NewToken& token) {
  for (int head = warps - 1 - warp_index(); head < p.heads / p.kv_heads; head += warps) {
    float dot = 0;
    for (int i = lane_index(); i < key_size; i += warp_size) {
      dot += from_f16(token.queries[head * key_row + i]) * from_f16(token.key[i]);
    }
    dot = warp_reduce(dot, Sum{});
    if (lane_index() == 0) token.scores[head] = score_of(p, dot);
  }
}

// Up to heads of 128, 128 registers a thread let a block of the next product share the multiprocessor.
KERNEL(256, value_size <= 128 ? 2 : 1) attend(const __grid_constant__ AttentionParameters p) {
  extern __shared__ __align__(16) u8 shared[];
  __shared__ RotationTables tables;
  __shared__ NewToken token;
  __shared__ float2 warp_totals[warps][16];
  let_next_kernel_start();

  const int warp = warp_index(), lane = lane_index(), group = p.heads / p.kv_heads;
  const int split = blockIdx.x % p.splits, kv_head = blockIdx.x / p.splits;  // counted over all sequences
  const int sequence = kv_head / p.kv_heads, first_head = kv_head % p.kv_heads * group;
  if (sequence >= p.sequence_count) return wait_for_earlier_kernels();
  const CachedHead cached(p, p.sequences[sequence], kv_head % p.kv_heads);
  const int begin = reach_of(p, cached.past, cached.past + 1).begin, end = cached.past;
  const int tiles = begin < end ? divide_up(end, tile_keys) - begin / tile_keys : 0;
  const int split_tiles = tiles <= unsplit_tiles ? unsplit_tiles : max(warps, divide_up(tiles, p.splits));
  const int splits = max(1, divide_up(tiles, split_tiles));
  if (split >= splits) return wait_for_earlier_kernels();
  const bool appends = split == splits - 1;
  const int first_key = (begin / tile_keys + split * split_tiles + warp) * tile_keys;
  const int end_key = (begin / tile_keys + min(tiles, (split + 1) * split_tiles)) * tile_keys;

  u16* ring = reinterpret_cast<u16*>(shared + warp * warp_bytes);
  const auto fetch = [&](int index, int stage) {
    if (index < end_key) {
      u16* tile = ring + stage * stage_elements;
      const u16 *keys = cached.key(index), *values = cached.value(index);
      copy_rows<key_stride, tile_keys, warp_size>(tile, keys, end - index, lane);
      copy_rows<value_stride, tile_keys, warp_size>(tile + tile_keys * key_row, values, end - index, lane);
    }
    commit_copies();
  };
  UNROLL for (int stage = 0; stage < stages; ++stage) fetch(first_key + stage * warps * tile_keys, stage);
  tables.fill(p, sequence);
  for (int i = group * key_row + threadIdx.x; i < 16 * key_row; i += blockDim.x) token.queries[i] = 0;
  __syncthreads();

  wait_for_earlier_kernels();
  prepare_token(p, cached, tables, kv_head, appends, token);
  __syncthreads();

  WarpAttention<1, tile_keys> attention;
  int stage = 0;
  for (int index = first_key; index < end_key; index += warps * tile_keys) {
    const u16* tile = ring + stage * stage_elements;
    wait_for_copies<stages - 1>();
    __syncwarp();
    attention.score(p, token.queries, tile);
    attention.each_score([&](float& score, int, int, int key) {
      if (index + key < begin || index + key >= end) score = -infinity();
    });
    attention.weigh();
    attention.accumulate(tile + tile_keys * key_row);
    __syncwarp();
    fetch(index + stages * warps * tile_keys, stage);
    stage = stage + 1 == stages ? 0 : stage + 1;
  }
  if (appends) score_token(p, token);

  UNROLL for (int half = 0; half < 2; ++half) {
    const int head = half * 8 + lane / 4;
    const float total = warp_reduce<4>(attention.totals[0][half], Sum{});
    if (head >= group) continue;
    if (lane % 4 == 0) warp_totals[warp][head] = {attention.tops[0][half], total};
    UNROLL for (int n = 0; n < value_stride / 8; ++n) {
      reinterpret_cast<float2*>(ring)[head * (value_stride / 2) + n * 4 + lane % 4] = {
          attention.sums[0][n][half * 2], attention.sums[0][n][half * 2 + 1]};
    }
  }
  __syncthreads();

  float* output = p.output + kv_head * group * value_size;
  const auto partial = [&](int head, int of_split) {
    return p.partials + ((kv_head * group + head) * p.splits + of_split) * partial_floats;
  };
  for (int i = threadIdx.x; i < group * value_size; i += blockDim.x) {
    const int head = i / value_size, column = i % value_size;
    RunningSoftmax softmax;
    UNROLL for (int w = 0; w < warps; ++w) {
      softmax.add(warp_totals[w][head].x, warp_totals[w][head].y,
                  reinterpret_cast<const float*>(shared + w * warp_bytes)[head * value_stride + column]);
    }
    if (appends) softmax.add(token.scores[head], 1, from_f16(token.value[column]));
    if (splits == 1) {
      output[i] = softmax.result(p, first_head + head);
    } else {
      float* target = partial(head, split);
      target[column] = softmax.sum;
      if (column == 0) target[value_size] = softmax.top, target[value_size + 1] = softmax.total;
    }
  }
  if (splits == 1 || !arrives_last(p.arrivals + kv_head, splits)) return;

  constexpr int batch = 16;  // loads in flight
  for (int i = threadIdx.x; i < group * value_size; i += blockDim.x) {
    const int head = i / value_size, column = i % value_size;
    RunningSoftmax softmax;
    for (int first = 0; first < splits; first += batch) {
      float tops[batch], totals[batch], sums[batch];
      UNROLL for (int j = 0; j < batch; ++j) {
        const float* source = partial(head, min(first + j, splits - 1));
        tops[j] = source[value_size], totals[j] = source[value_size + 1], sums[j] = source[column];
      }
      UNROLL for (int j = 0; j < batch; ++j)
          softmax.add(first + j < splits ? tops[j] : -infinity(), totals[j], sums[j]);
    }
    output[i] = softmax.result(p, first_head + head);
  }
}
