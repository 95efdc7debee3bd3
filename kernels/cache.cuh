// The paged cache, and what happens to a head on its way in. A page holds, for each KV head, 64 keys and then 64
// values, each padded with zeros to a multiple of 16 elements: f32 if F32_CACHE, else f16. Heads have KEY_SIZE and
// VALUE_SIZE.
#pragma once

#include "functions.cuh"

constexpr int key_size = KEY_SIZE, value_size = VALUE_SIZE;
constexpr int key_stride = padded_head(key_size), value_stride = padded_head(value_size);
constexpr float log2_e = 1.44269504f;

#if F32_CACHE
using Element = float;
INLINE float to_element(float value) { return value; }
INLINE float from_element(float value) { return value; }
#else
using Element = u16;
INLINE u16 to_element(float value) {
  return to_f16(fabsf(value) > largest_f16 ? copysignf(largest_f16, value) : value);
}
INLINE float from_element(u16 bits) { return from_f16(bits); }
#endif

// One KV head of one sequence.
class CachedHead {
 public:
  INLINE CachedHead(const AttentionParameters& p, const Sequence& sequence, int head)
      : past(p.pool < 0 ? 0 : sequence.past),
        p_(p),
        first_(p.pool < 0 ? sequence.first_scratch_page : sequence.first_table + p.pool * sequence.table_size),
        head_(head) {}

  INLINE Element* key(int index) const { return page(index) + index % page_tokens * key_stride; }
  INLINE Element* value(int index) const {
    return page(index) + page_tokens * key_stride + index % page_tokens * value_stride;
  }

  const int past;

 private:
  INLINE Element* page(int index) const {
    const int entry = first_ + index / page_tokens;
    const u64 number = p_.pool < 0 ? entry : p_.page_tables[entry];
    return reinterpret_cast<Element*>(p_.cache) +
           (number * p_.kv_heads + head_) * page_tokens * (key_stride + value_stride);
  }

  const AttentionParameters& p_;
  int first_, head_;
};

// The cache indices that a query sees.
struct Reach {
  int begin;
  int end;
};

INLINE Reach reach_of(const AttentionParameters& p, int index, int length) {
  const int window = p.window > 0 ? min(p.window, length) : length;
  return {max(0, index - window + 1), p.causal ? index + 1 : min(length, index + window)};
}

// A dot product as a score in base 2.
INLINE float score_of(const AttentionParameters& p, float dot) {
  return p.soft_cap > 0 ? p.soft_cap * log2_e * tanhf(dot * p.scale / p.soft_cap) : dot * (p.scale * log2_e);
}

// A softmax-weighted sum, built from parts that each have their own top score.
struct RunningSoftmax {
  float top = -infinity();
  float total = 0;
  float sum = 0;

  INLINE void add(float part_top, float part_total, float part_sum) {
    if (part_top == -infinity()) return;
    const float new_top = fmaxf(top, part_top), old_share = exp2f(top - new_top), share = exp2f(part_top - new_top);
    top = new_top;
    total = total * old_share + part_total * share;
    sum = sum * old_share + part_sum * share;
  }

  INLINE float result(const AttentionParameters& p, int head) {
    if (p.sinks) add(p.sinks[head] * log2_e, 1, 0);
    return sum / total;
  }
};

// A token's cosines and sines, for the query and for the key.
struct RotationTables {
  float2 query[key_size / 2 + 1];
  float2 key[key_size / 2 + 1];

  // By the whole block; a barrier must follow.
  INLINE void fill(const AttentionParameters& p, int token) {
    const int query_pairs = p.query.rotation.pairs;
    for (int i = threadIdx.x; i < query_pairs + p.key.rotation.pairs; i += blockDim.x) {
      const bool of_query = i < query_pairs;
      const int pair = of_query ? i : i - query_pairs;
      (of_query ? query : key)[pair] = rotation_of(of_query ? p.query.rotation : p.key.rotation, token, pair);
    }
  }
};

// A warp puts a head through its norm and rotation, and hands each element, padding included, to `store`.
template <typename Store>
INLINE void prepare_head(const HeadInput& input, u64 head, const float2* table, Store store) {
  constexpr int each = divide_up(key_stride, warp_size);
  const float* x = input.data + head * key_size;
  const float* weight = input.norm.weight;
  float results[each], squares = 0;
  UNROLL for (int i = 0; i < each; ++i) {
    const int element = i * warp_size + lane_index();
    const bool turns = element < 2 * input.rotation.pairs;
    const Pairing pairing = pairing_of(input.rotation, element);
    float own = element < key_size ? x[element] : 0, partner = turns ? x[pairing.partner] : 0;
    squares += own * own;
    if (weight && element < key_size) own *= weight[element];
    if (weight && turns) partner *= weight[pairing.partner];
    const float2 turn = turns ? table[pairing.pair] : float2{1, 0};
    results[i] = own * turn.x + partner * pairing.sign * turn.y;
  }
  float factor = 1;
  if (input.norm.kind != NormKind::none) factor = rsqrtf(warp_reduce(squares, Sum{}) / key_size + input.norm.epsilon);
  UNROLL for (int i = 0; i < each; ++i) {
    const int element = i * warp_size + lane_index();
    if (element < key_stride) store(element, to_element(results[i] * factor));
  }
}

template <typename Store>
INLINE void prepare_value(const AttentionParameters& p, u64 head, Store store) {
  constexpr int each = divide_up(value_stride, warp_size);
  float values[each];
  UNROLL for (int i = 0; i < each; ++i) {
    const int element = i * warp_size + lane_index();
    values[i] = element < value_size ? p.value[head * value_size + element] : 0;
  }
  UNROLL for (int i = 0; i < each; ++i) {
    const int element = i * warp_size + lane_index();
    if (element < value_stride) store(element, to_element(values[i]));
  }
}
