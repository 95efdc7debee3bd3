// AVX2 with FMA and F16C. portable.hpp says what each name means.
#pragma once

#include <immintrin.h>

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

// Of 16 registers, 8 hold partial sums or 12 hold float sums.
constexpr size_t integer_tile_tokens = 4;
constexpr size_t float_tile_tokens = 6;

/// Two products of a full unsigned byte would saturate vpmaddubsw.
constexpr bool unsigned_bytes = false;

ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) {
  return as<int32_t>((as<uint32_t>(low) & 0xFFFF) | as<uint32_t>(high) << 16);
}

template <unsigned Bits>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  const auto w = as<__m256i>(weights);
  const auto a = as<__m256i>(activations);
  auto sum = as<__m256i>(partial);
  if constexpr (Bits == 8) {
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(a, w));
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  } else {
    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(w, a));
  }
  asm("" : "+x"(sum));  // or the compiler regroups the additions and runs out of registers
  return as<Ints>(sum);
}

template <unsigned Bits>
ENGINE_INLINE Ints total(Ints partial) {
  return Bits == 8 ? partial : as<Ints>(_mm256_madd_epi16(as<__m256i>(partial), _mm256_set1_epi16(1)));
}

ENGINE_INLINE void store_bytes(int8_t* bytes, Ints values) {
  const __m256i gathered = _mm256_shuffle_epi8(as<__m256i>(values), _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(bytes, _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256(gathered, 1)));
}

ENGINE_INLINE Floats widen(Halves halves) { return _mm256_cvtph_ps(as<__m128i>(halves)); }
ENGINE_INLINE Halves narrow(Floats values) { return as<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }

}  // namespace
}  // namespace engine::cpu
