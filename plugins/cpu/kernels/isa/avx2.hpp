// AVX2, whose products of bytes sum in 16 bits. portable.hpp says what each name means.
#pragma once

#include "kernels/isa/avx2_vectors.hpp"

namespace engine::cpu {
namespace {

/// 8 of the 16 registers hold partial sums.
constexpr size_t integer_tile_tokens = 4;
/// Two products of a full unsigned byte would saturate vpmaddubsw.
constexpr bool unsigned_bytes = false;
constexpr bool wide_partials = false;

ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) {
  return as<int32_t>((as<uint32_t>(low) & 0xFFFF) | as<uint32_t>(high) << 16);
}

template <bool Wide>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  const auto w = as<__m256i>(weights);
  const auto a = as<__m256i>(activations);
  auto sum = as<__m256i>(partial);
  if constexpr (Wide) {
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(a, w));
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  } else {
    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(w, a));
  }
  asm("" : "+x"(sum));  // or the compiler regroups the additions and runs out of registers
  return as<Ints>(sum);
}

using Scale = Floats;
ENGINE_INLINE Scale scale_of(Floats factor) { return factor; }

template <bool Wide>
ENGINE_INLINE Floats scaled(Ints partial, Scale scale) {
  return to_floats(Wide ? partial : as<Ints>(_mm256_madd_epi16(as<__m256i>(partial), _mm256_set1_epi16(1)))) * scale;
}

}  // namespace
}  // namespace engine::cpu

#include "kernels/isa/word_by_word.hpp"
