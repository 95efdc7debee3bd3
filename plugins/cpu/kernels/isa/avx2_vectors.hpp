// What the tiers with 256-bit vectors share: AVX2, FMA and F16C. portable.hpp says what each name means.
#pragma once

#include <immintrin.h>

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

/// 12 of the 16 registers hold sums.
constexpr size_t float_tile_tokens = 6;

ENGINE_INLINE Floats fused_multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

ENGINE_INLINE Table table_of(const int8_t* levels) {
  return as<Table>(_mm256_broadcastsi128_si256(load<__m128i>(levels)));
}
ENGINE_INLINE Ints look_up(Table table, Words indices) {
  return as<Ints>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(indices)));
}

ENGINE_INLINE Bytes low_bytes(Ints values) {
  const __m256i gathered = _mm256_shuffle_epi8(as<__m256i>(values), _mm256_set1_epi32(0x0C080400));
  return as<Bytes>(_mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256(gathered, 1))[0]);
}

ENGINE_INLINE Ints extend(Bytes bytes) { return as<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(as<int64_t>(bytes)))); }
ENGINE_INLINE Words extend(Halves halves) { return as<Words>(_mm256_cvtepu16_epi32(as<__m128i>(halves))); }

ENGINE_INLINE Floats widen(Halves halves) { return _mm256_cvtph_ps(as<__m128i>(halves)); }
ENGINE_INLINE Halves narrow(Floats values) { return as<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }

}  // namespace
}  // namespace engine::cpu
