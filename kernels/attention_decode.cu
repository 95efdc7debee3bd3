// A whole attention block for sequences of one new token each: norms, rotation, the cache write and attention. Bound by
// latency at short contexts, and by reading the cache, once for all the heads of a group, at long ones.
//
// A block takes one split of one KV head of one sequence. Each of a block's WARPS warps streams tiles of 16 old keys
// and values through a ring of STAGES, and starts to before the projection has ended. The new token joins when the
// warps' results are merged. If a sequence is long enough for several splits, the last block to finish merges theirs. A
// block that only reads another layer's cache finds the new token there.
#include "attention_tiles.cuh"

constexpr int warps = WARPS, stages = STAGES, tile_keys = 16;
static_assert(warps >= 3);
constexpr int stage_elements = tile_keys * (key_row + value_row);
constexpr int warp_bytes = decode_warp_bytes(key_size, slice_size, stages);
constexpr int value_quads = divide_up(slice_size, 4);
constexpr int partial_quads = value_quads + 1;  // the sums, then the top score and the total

// Merging splits costs about as much as four tiles a warp, so shorter sequences stay in one block.
constexpr int unsplit_tiles = 4 * warps;

struct NewToken {
  alignas(16) u16 queries[16 * key_row];
  u16 key[key_stride];
  u16 value[value_stride];
  float scores[16];
};

// Readies the new token's heads around the wait: the last warp takes the value, the one before it the key, and the
// others share the queries. Only the split that appends needs the first two.
INLINE void prepare_token(const AttentionParameters& p, const CachedHead& cached, const RotationTables& tables,
                          int kv_head, bool appends, NewToken& token) {
  const int warp = warp_index(), group = p.heads / p.kv_heads;
  if (warp == warps - 1) {
    u8* value = cached.value(cached.past);
    wait_for_earlier_kernels();
    if (!appends) return;
    prepare_value(p, kv_head, [&](int i, float x) {
      write_element<value_stride, query_format>(token.value, i, x);
      write_element<value_stride>(value, i, x);
    });
  } else if (warp == warps - 2) {
    const HeadRecipe recipe(p.key, tables.key);
    u8* key = cached.key(cached.past);
    wait_for_earlier_kernels();
    if (!appends) return;
    recipe.apply(p.key.data + kv_head * key_size, [&](int i, float x) {
      write_element<key_stride, query_format>(token.key, i, x);
      write_element<key_stride>(key, i, x);
    });
  } else {
    const HeadRecipe recipe(p.query, tables.query);
    const float* queries = p.query.data + kv_head * group * key_size;
    wait_for_earlier_kernels();
#pragma unroll 1
    for (int head = warp; head < group; head += warps - 2) {
      recipe.apply(queries + head * key_size, [&](int i, float x) {
        write_element<key_stride, query_format>(token.queries + head * key_row, i, x);
      });
    }
  }
}

INLINE void score_token(const AttentionParameters& p, NewToken& token) {
#pragma unroll 1
  for (int head = warps - 1 - warp_index(); head < p.heads / p.kv_heads; head += warps) {
    float dot = 0;
    UNROLL for (int first = 0; first < key_size; first += warp_size) {
      const int i = first + lane_index();
      if (i < key_size) dot += from_f16(token.queries[head * key_row + i]) * from_f16(token.key[i]);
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
  const int begin = reach_of(p, cached.past, cached.past + 1).begin, end = cached.past + (p.key.data ? 0 : 1);
  const int tiles = begin < end ? divide_up(end, tile_keys) - begin / tile_keys : 0;
  const int split_tiles = tiles <= unsplit_tiles ? unsplit_tiles : max(warps, divide_up(tiles, p.splits));
  const int splits = max(1, divide_up(tiles, split_tiles));
  if (split >= splits) return wait_for_earlier_kernels();
  const bool appends = p.key.data && split == splits - 1;
  if (!p.key.data) wait_for_earlier_kernels();
  const int first_key = (begin / tile_keys + split * split_tiles + warp) * tile_keys;
  const int end_key = (begin / tile_keys + min(tiles, (split + 1) * split_tiles)) * tile_keys;

  u16* ring = reinterpret_cast<u16*>(shared + warp * warp_bytes);
  const auto fetch = [&](int index, int stage) {
    if (index < end_key) {
      u16* tile = ring + stage * stage_elements;
      const u8 *keys = cached.key(index), *values = cached.value(index);
      copy_keys<tile_keys, warp_size>(tile, keys, end - index, lane);
      copy_values<tile_keys, warp_size>(tile + tile_keys * key_row, values, end - index, lane);
    }
    commit_copies();
  };
#pragma unroll 1
  for (int stage = 0; stage < stages; ++stage) fetch(first_key + stage * warps * tile_keys, stage);
  tables.fill(p, sequence);
  for (int i = group * key_row + threadIdx.x; i < 16 * key_row; i += blockDim.x) token.queries[i] = 0;
  __syncthreads();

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
    UNROLL for (int n = 0; n < slice_stride / 8; ++n) {
      reinterpret_cast<float2*>(ring)[head * (slice_stride / 2) + n * 4 + lane % 4] = {
          attention.sums[0][n][half * 2], attention.sums[0][n][half * 2 + 1]};
    }
  }
  __syncthreads();

  const int task = kv_head * slices + blockIdx.y;
  const auto partial = [&](int head, int of_split) {
    return reinterpret_cast<float4*>(p.partials) + ((task * group + head) * p.splits + of_split) * partial_quads;
  };
  const auto store = [&](int head, int quad, Partial merged) {
    const float factor = share_of_sum(p, first_head + head, merged.top, merged.total);
    const float results[] = {merged.sums.x * factor, merged.sums.y * factor, merged.sums.z * factor,
                             merged.sums.w * factor};
    float* output = p.output + (kv_head * group + head) * value_size + slice_begin() + quad * 4;
    if constexpr (value_size % 4 == 0) {
      *reinterpret_cast<float4*>(output) = {results[0], results[1], results[2], results[3]};
    } else {
      UNROLL for (int i = 0; i < 4; ++i) {
        if (quad * 4 + i < slice_size) output[i] = results[i];
      }
    }
  };
#pragma unroll 1
  for (int i = threadIdx.x; i < group * value_quads; i += blockDim.x) {
    const int head = i / value_quads, quad = i % value_quads;
    Partial parts[warps + 1];
    UNROLL for (int w = 0; w < warps; ++w) {
      parts[w] = {warp_totals[w][head].x, warp_totals[w][head].y,
                  reinterpret_cast<const float4*>(shared + w * warp_bytes)[head * (slice_stride / 4) + quad]};
    }
    const u16* value = token.value + slice_begin() + quad * 4;
    parts[warps] = appends ? Partial{token.scores[head],
                                     1,
                                     {from_f16(value[0]), from_f16(value[1]), from_f16(value[2]), from_f16(value[3])}}
                           : Partial{};
    const Partial merged = merge(parts);
    if (splits == 1) {
      store(head, quad, merged);
    } else {
      partial(head, split)[quad] = merged.sums;
      if (quad == 0) partial(head, split)[value_quads] = {merged.top, merged.total};
    }
  }
  if (splits == 1 || !arrives_last(p.arrivals + task, splits)) return;

  constexpr int batch = 16;  // loads in flight
#pragma unroll 1
  for (int i = threadIdx.x; i < group * value_quads; i += blockDim.x) {
    const int head = i / value_quads, quad = i % value_quads;
    Partial parts[batch + 1];
#pragma unroll 1
    for (int first = 0; first < splits; first += batch) {
      UNROLL for (int j = 0; j < batch; ++j) {
        const float4* source = partial(head, min(first + j, splits - 1));
        const float2 totals = *reinterpret_cast<const float2*>(source + value_quads);
        parts[j] = {first + j < splits ? totals.x : -infinity(), totals.y, source[quad]};
      }
      parts[batch] = merge(parts);
    }
    store(head, quad, parts[batch]);
  }
}
