// AVX-512 F, BW, DQ, VL and VNNI. portable.hpp says what each name means.
#pragma once

#include <immintrin.h>

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

// Of 32 registers, 24 hold sums: 12 partial and 12 float ones, or 24 float ones.
constexpr size_t integer_tile_tokens = 6;
constexpr size_t float_tile_tokens = 12;

constexpr bool unsigned_bytes = true;

/// GCC 12 warns of an uninitialised variable inside the unmasked conversions.
constexpr __mmask16 all_lanes = 0xFFFF;

ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) { return low + high; }

template <unsigned Bits>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  return as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(partial), as<__m512i>(weights), as<__m512i>(activations)));
}

template <unsigned Bits>
ENGINE_INLINE Ints total(Ints partial) {
  return partial;
}

ENGINE_INLINE void store_bytes(int8_t* bytes, Ints values) {
  store(bytes, _mm512_maskz_cvtepi32_epi8(all_lanes, as<__m512i>(values)));
}

ENGINE_INLINE Floats widen(Halves halves) { return _mm512_maskz_cvtph_ps(all_lanes, as<__m256i>(halves)); }
ENGINE_INLINE Halves narrow(Floats values) {
  return as<Halves>(_mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace
}  // namespace engine::cpu
