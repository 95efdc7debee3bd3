// AArch64 NEON, perhaps with the dot product, and perhaps with i8mm too. portable.hpp says what each name means.
#pragma once

#include <arm_neon.h>

#include "kernels/layout.hpp"
#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

// Of 32 registers, 16 hold sums. The rest hold 16 columns of the weights and of the activations.
constexpr size_t integer_tile_tokens = 4;
constexpr size_t float_tile_tokens = 8;

constexpr bool unsigned_bytes = false;
constexpr bool wide_partials = true;

ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) { return low + high; }

/// Adds to each lane the products of its four bytes with word `Word` of the activations.
template <int Word>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, int8x16_t activations) {
  const auto w = as<int8x16_t>(weights);
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_laneq_s32(partial, w, activations, Word);
#else
  const auto four = as<int8x16_t>(vdupq_laneq_s32(as<int32x4_t>(activations), Word));
  return vpadalq_s16(partial, vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(four)), vmull_high_s8(w, four)));
#endif
}

#ifdef __ARM_FEATURE_MATMUL_INT8
/// Two tokens at once. smmla multiplies two tokens by two rows over eight columns, so rows are zipped into pairs and
/// the sums are zipped back.
ENGINE_INLINE void dot_pair(Ints& first, Ints& second, const Ints (&weights)[4], int8x16_t a, int8x16_t b) {
  const auto low = [](auto x, auto y) { return vzip1q_s64(as<int64x2_t>(x), as<int64x2_t>(y)); };
  const auto high = [](auto x, auto y) { return vzip2q_s64(as<int64x2_t>(x), as<int64x2_t>(y)); };
  auto leading = as<int32x4_t>(low(first, second));
  auto trailing = as<int32x4_t>(high(first, second));
  ENGINE_UNROLL
  for (size_t half = 0; half < 2; ++half) {
    const auto tokens = as<int8x16_t>(half == 0 ? low(a, b) : high(a, b));
    leading = vmmlaq_s32(leading, tokens, as<int8x16_t>(vzip1q_s32(weights[2 * half], weights[2 * half + 1])));
    trailing = vmmlaq_s32(trailing, tokens, as<int8x16_t>(vzip2q_s32(weights[2 * half], weights[2 * half + 1])));
  }
  first = as<Ints>(low(leading, trailing));
  second = as<Ints>(high(leading, trailing));
}
#endif

template <bool Wide, size_t Tokens, typename Run>
ENGINE_INLINE void dot_sixteen(Ints (&partials)[Tokens][strip_vectors], const Run& run, const QuantisedRun* activations,
                               size_t column) {
  const auto sixteen = [&](size_t token) { return load<int8x16_t>(activations[token * slab_runs].quants + column); };
  const size_t word = column / 4;
  ENGINE_UNROLL
  for (size_t i = 0; i < strip_vectors; ++i) {
    const Ints weights[] = {run.bytes(word, i), run.bytes(word + 1, i), run.bytes(word + 2, i), run.bytes(word + 3, i)};
#ifdef __ARM_FEATURE_MATMUL_INT8
    constexpr size_t paired = Tokens / 2 * 2;
    ENGINE_UNROLL
    for (size_t token = 0; token != paired; token += 2) {
      dot_pair(partials[token][i], partials[token + 1][i], weights, sixteen(token), sixteen(token + 1));
    }
#else
    constexpr size_t paired = 0;
#endif
    ENGINE_UNROLL
    for (size_t token = paired; token < Tokens; ++token) {
      const int8x16_t x = sixteen(token);
      Ints& sum = partials[token][i];
      sum = dot<3>(dot<2>(dot<1>(dot<0>(sum, weights[0], x), weights[1], x), weights[2], x), weights[3], x);
    }
  }
}

using Scale = Floats;
ENGINE_INLINE Scale scale_of(Floats factor) { return factor; }

template <bool Wide>
ENGINE_INLINE Floats scaled(Ints partial, Scale scale) {
  return to_floats(partial) * scale;
}

ENGINE_INLINE Table table_of(const int8_t* levels) { return load<Table>(levels); }
ENGINE_INLINE Ints look_up(Table table, Words indices) { return as<Ints>(vqtbl1q_u8(table, as<uint8x16_t>(indices))); }

ENGINE_INLINE Bytes low_bytes(Ints values) { return __builtin_convertvector(values, Bytes); }

ENGINE_INLINE Ints extend(Bytes bytes) {
  return vmovl_s16(vget_low_s16(vmovl_s8(as<int8x8_t>(vdup_n_s32(as<int32_t>(bytes))))));
}
ENGINE_INLINE Words extend(Halves halves) { return vmovl_u16(halves); }

ENGINE_INLINE Floats widen(Halves halves) { return vcvt_f32_f16(as<float16x4_t>(halves)); }
ENGINE_INLINE Halves narrow(Floats values) { return as<Halves>(vcvt_f16_f32(values)); }

}  // namespace
}  // namespace engine::cpu
