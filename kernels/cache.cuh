// The paged cache, and what happens to a head on its way in. A page holds, for each KV head, 64 keys and then 64
// values of KEY_SIZE and VALUE_SIZE, each padded with zeros to a multiple of 16 elements in the format CACHE. In q8
// those are signed bytes, and an f16 scale for each 32 follows them.
#pragma once

#include "functions.cuh"

constexpr CacheFormat cache_format = CacheFormat::CACHE;
constexpr int key_size = KEY_SIZE, value_size = VALUE_SIZE;
constexpr int key_stride = padded_head(key_size), value_stride = padded_head(value_size);
constexpr int key_bytes = cached_head_bytes(cache_format, key_size),
              value_bytes = cached_head_bytes(cache_format, value_size);
constexpr float log2_e = 1.44269504f;

INLINE u16 to_finite_f16(float value) {
  return to_f16(fabsf(value) > largest_f16 ? copysignf(largest_f16, value) : value);
}

// Queries wait for attention as rows like those of a cache, but are never rounded to 8 bits.
constexpr CacheFormat query_format = cache_format == CacheFormat::f32 ? CacheFormat::f32 : CacheFormat::f16;
constexpr int query_bytes = cached_head_bytes(query_format, key_size);

// By a warp, for 32 neighbouring elements, which may go past the row's `stride`.
template <int stride, CacheFormat format = cache_format>
INLINE void write_element(void* row, int element, float value) {
  if constexpr (format == CacheFormat::q8) {
    constexpr u16 not_a_number = 0x7FFF;  // which a maximum would drop
    const float largest = warp_reduce(fabsf(value), Largest{});
    const u16 step = __any_sync(all_lanes, value != value) ? not_a_number : to_f16(fminf(largest / 127, 512));
    const float quant = step == 0 ? 0 : fminf(fmaxf(rintf(value / from_f16(step)), -127), 127);
    if (element < stride) static_cast<signed char*>(row)[element] = quant;
    if (lane_index() == 0) static_cast<u16*>(row)[stride / 2 + element / 32] = step;
  } else if constexpr (format == CacheFormat::f16) {
    if (element < stride) static_cast<u16*>(row)[element] = to_finite_f16(value);
  } else {
    if (element < stride) static_cast<float*>(row)[element] = value;
  }
}

template <int stride, CacheFormat format = cache_format>
INLINE float read_element(const u8* row, int element) {
  const u16* halves = reinterpret_cast<const u16*>(row);
  if constexpr (format == CacheFormat::q8)
    return static_cast<signed char>(row[element]) * from_f16(halves[stride / 2 + element / 32]);
  if constexpr (format == CacheFormat::f16) return from_f16(halves[element]);
  return reinterpret_cast<const float*>(row)[element];
}

// One KV head of one sequence.
class CachedHead {
 public:
  INLINE CachedHead(const AttentionParameters& p, const Sequence& sequence, int head)
      : past(p.pool < 0 ? 0 : sequence.past),
        p_(p),
        first_(p.pool < 0 ? sequence.first_scratch_page : sequence.first_table + p.pool * sequence.table_size),
        head_(head) {}

  INLINE u8* key(int index) const { return page(index) + index % page_tokens * key_bytes; }
  INLINE u8* value(int index) const {
    return page(index) + page_tokens * key_bytes + index % page_tokens * value_bytes;
  }

  const int past;

 private:
  INLINE u8* page(int index) const {
    const int entry = first_ + index / page_tokens;
    const u64 number = p_.pool < 0 ? entry : p_.page_tables[entry];
    return p_.cache + (number * p_.kv_heads + head_) * page_tokens * (key_bytes + value_bytes);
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
  return SOFT_CAP ? p.soft_cap * log2_e * tanhf(dot * p.scale / p.soft_cap) : dot * (p.scale * log2_e);
}

INLINE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Four columns of attention over some of the keys, weighted relative to the top score among those.
struct Partial {
  float top = -infinity();
  float total = 0;
  float4 sums = {};
};

template <int count>
INLINE Partial merge(const Partial (&parts)[count]) {
  Partial merged;
  UNROLL for (const Partial& part : parts) merged.top = fmaxf(merged.top, part.top);
  const float base = merged.top == -infinity() ? 0 : merged.top;
  UNROLL for (const Partial& part : parts) {
    const float share = fast_exp2(part.top - base);
    merged.total += share * part.total;
    merged.sums = {merged.sums.x + share * part.sums.x, merged.sums.y + share * part.sums.y,
                   merged.sums.z + share * part.sums.z, merged.sums.w + share * part.sums.w};
  }
  return merged;
}

// What turns a head's sums over all keys into its output.
INLINE float share_of_sum(const AttentionParameters& p, int head, float top, float total) {
  if (p.sinks) total += fast_exp2(fminf(p.sinks[head] * log2_e - top, 120));
  return __fdividef(1, total);
}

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

// What a token's norm and rotation do to a lane's elements of any one head. It can be worked out before the heads
// exist.
class HeadRecipe {
 public:
  INLINE HeadRecipe(const HeadInput& input, const float2* table)
      : normalizes_(input.norm.kind != NormKind::none), epsilon_(input.norm.epsilon) {
    const float* weight = input.norm.weight;
    UNROLL for (int i = 0; i < each; ++i) {
      const int element = min(i * warp_size + lane_index(), key_size - 1);
      const bool turns = element < 2 * input.rotation.pairs;
      const Pairing pairing = pairing_of(input.rotation, element);
      const float2 turn = turns ? table[pairing.pair] : float2{1, 0};
      partners_[i] = turns ? pairing.partner : element;
      own_[i] = turn.x * (weight ? weight[element] : 1);
      other_[i] = turn.y * pairing.sign * (weight ? weight[partners_[i]] : 1);
    }
  }

  // By a warp. Hands each element, padding included, to `store`.
  template <typename Store>
  INLINE void apply(const float* head, Store store) const {
    float results[each], squares = 0;
    UNROLL for (int i = 0; i < each; ++i) {
      const int element = i * warp_size + lane_index();
      const float x = element < key_size ? head[element] : 0;
      squares += x * x;
      results[i] = element < key_size ? x * own_[i] + head[partners_[i]] * other_[i] : 0;
    }
    const float factor = normalizes_ ? rsqrtf(warp_reduce(squares, Sum{}) * (1.f / key_size) + epsilon_) : 1;
    UNROLL for (int i = 0; i < each; ++i) store(i * warp_size + lane_index(), results[i] * factor);
  }

 private:
  static constexpr int each = divide_up(key_stride, warp_size);
  bool normalizes_;
  float epsilon_, own_[each], other_[each];
  u32 partners_[each];
};

template <typename Store>
INLINE void prepare_value(const AttentionParameters& p, u64 head, Store store) {
  constexpr int each = divide_up(value_stride, warp_size);
  const Norm& norm = p.value_norm;
  float values[each], squares = 0;
  UNROLL for (int i = 0; i < each; ++i) {
    const int element = i * warp_size + lane_index();
    values[i] = element < value_size ? p.value[head * value_size + element] : 0;
    squares += values[i] * values[i];
    if (norm.weight && element < value_size) values[i] *= norm.weight[element];
  }
  const float factor =
      norm.kind == NormKind::none ? 1 : rsqrtf(warp_reduce(squares, Sum{}) * (1.f / value_size) + norm.epsilon);
  UNROLL for (int i = 0; i < each; ++i) store(i * warp_size + lane_index(), values[i] * factor);
}
