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
  wait_for_earlier_kernels();
  __syncthreads();

  for (int head = warp_index(); head < p.heads; head += warps) {
    const u64 index = u64(token) * p.heads + head;
    Element* query = reinterpret_cast<Element*>(p.queries) + index * key_stride;
    prepare_head(p.query, index, tables.query, [&](int i, Element x) { query[i] = x; });
  }
  if (!p.key.data) return;
  for (int head = warp_index(); head < p.kv_heads; head += warps) {
    const CachedHead cached(p, sequence, head);
    const int index = cached.past + token - sequence.first_token;
    Element *key = cached.key(index), *value = cached.value(index);
    prepare_head(p.key, u64(token) * p.kv_heads + head, tables.key, [&](int i, Element x) { key[i] = x; });
    prepare_value(p, u64(token) * p.kv_heads + head, [&](int i, Element x) { value[i] = x; });
  }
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
  const auto element = [&](const Element* row, int i, int size) {
    return i * warp_size + lane < size ? from_element(row[i * warp_size + lane]) : 0.f;
  };

  const u64 row = u64(token) * p.heads + head;
  float query[key_each], sums[value_each] = {}, top = -infinity(), total = 0;
  UNROLL for (int i = 0; i < key_each; ++i) {
    query[i] = element(reinterpret_cast<const Element*>(p.queries) + row * key_stride, i, key_size);
  }
  for (int index = reach.begin + warp; index < reach.end; index += warps) {
    const Element *key = cached.key(index), *value = cached.value(index);
    float dot = 0;
    UNROLL for (int i = 0; i < key_each; ++i) dot += query[i] * element(key, i, key_size);
    const float score = score_of(p, warp_reduce(dot, Sum{})), new_top = fmaxf(top, score);
    const float old_share = exp2f(top - new_top), share = exp2f(score - new_top);
    top = new_top;
    total = total * old_share + share;
    UNROLL for (int i = 0; i < value_each; ++i) sums[i] = sums[i] * old_share + share * element(value, i, value_size);
  }

  UNROLL for (int i = 0; i < value_each; ++i) partial_sums[warp][i * warp_size + lane] = sums[i];
  if (lane == 0) partial_totals[warp] = {top, total};
  __syncthreads();
  for (int i = threadIdx.x; i < value_size; i += blockDim.x) {
    RunningSoftmax softmax;
    for (int w = 0; w < warps; ++w) softmax.add(partial_totals[w].x, partial_totals[w].y, partial_sums[w][i]);
    p.output[row * value_size + i] = softmax.result(p, head);
  }
}
