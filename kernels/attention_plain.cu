// Appending to the cache, and attention without tensor cores: for f32 caches, very large heads, and Volta.
#include "cache.cuh"

constexpr int warps = 8;

// A block a token: readies its queries, and writes its keys and values to the cache.
KERNEL(warps* warp_size) append(const __grid_constant__ AttentionParameters p) {
  __shared__ RotationTables tables;
  const int token = blockIdx.x;
  const Sequence sequence = p.sequences[p.token_sequences[token]];
  let_next_kernel_start();
  tables.fill(p, token);
  __syncthreads();
  const HeadRecipe query_recipe(p.query, tables.query), key_recipe(p.key, tables.key);
  wait_for_earlier_kernels();

#pragma unroll 4
  for (int head = warp_index(); head < p.heads; head += warps) {
    const u64 index = u64(token) * p.heads + head;
    u8* query = p.queries + index * query_bytes;
    query_recipe.apply(p.query.data + index * key_size,
                       [&](int i, float x) { write_element<key_stride, query_format>(query, i, x); });
  }
  if (!p.key.data) return;
  for (int head = warp_index(); head < p.kv_heads; head += warps) {
    const CachedHead cached(p, sequence, head);
    const int index = cached.past + token - sequence.first_token;
    u8 *key = cached.key(index), *value = cached.value(index);
    key_recipe.apply(p.key.data + (u64(token) * p.kv_heads + head) * key_size,
                     [&](int i, float x) { write_element<key_stride>(key, i, x); });
    prepare_value(p, u64(token) * p.kv_heads + head, [&](int i, float x) { write_element<value_stride>(value, i, x); });
  }
}

template <int size, CacheFormat format = cache_format>
INLINE float lane_element(const u8* row, int index) {
  const int element = index * warp_size + lane_index();
  return element < size ? read_element<padded_head(size), format>(row, element) : 0;
}

// A block for each token and head, whose warps take the keys in turn.
KERNEL(warps* warp_size) attend_plainly(const __grid_constant__ AttentionParameters p) {
  constexpr int key_each = divide_up(key_size, warp_size), value_each = divide_up(value_size, warp_size);
  __shared__ float partial_sums[warps][value_each * warp_size];
  __shared__ float2 partial_totals[warps];
  begin_kernel();
  const int token = blockIdx.x, head = blockIdx.y, lane = lane_index(), warp = warp_index();
  const Sequence sequence = p.sequences[p.token_sequences[token]];
  const CachedHead cached(p, sequence, head / (p.heads / p.kv_heads));
  const Reach reach = reach_of(p, cached.past + token - sequence.first_token, cached.past + sequence.tokens);

  const u64 row = u64(token) * p.heads + head;
  float query[key_each], sums[value_each] = {}, top = -infinity(), total = 0;
  UNROLL for (int i = 0; i < key_each; ++i) {
    query[i] = lane_element<key_size, query_format>(p.queries + row * query_bytes, i);
  }
  for (int index = reach.begin + warp; index < reach.end; index += warps) {
    const u8 *key = cached.key(index), *value = cached.value(index);
    float dot = 0;
    UNROLL for (int i = 0; i < key_each; ++i) dot += query[i] * lane_element<key_size>(key, i);
    const float score = score_of(p, warp_reduce(dot, Sum{})), new_top = fmaxf(top, score);
    const float old_share = exp2f(top - new_top), share = exp2f(score - new_top);
    top = new_top;
    total = total * old_share + share;
    UNROLL for (int i = 0; i < value_each; ++i) sums[i] =
        sums[i] * old_share + share * lane_element<value_size>(value, i);
  }

  UNROLL for (int i = 0; i < value_each; ++i) partial_sums[warp][i * warp_size + lane] = sums[i];
  if (lane == 0) partial_totals[warp] = {top, total};
  __syncthreads();
  for (int i = threadIdx.x; i < value_size; i += blockDim.x) {
    Partial parts[warps];
    UNROLL for (int w = 0; w < warps; ++w) parts[w] = {partial_totals[w].x, partial_totals[w].y, {partial_sums[w][i]}};
    const Partial merged = merge(parts);
    p.output[row * value_size + i] = merged.sums.x * share_of_sum(p, head, merged.top, merged.total);
  }
}
