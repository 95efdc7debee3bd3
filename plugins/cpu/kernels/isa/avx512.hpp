// AVX-512 F, BW, DQ, VL and VNNI, and perhaps BF16. portable.hpp says what each name means.
#pragma once

#include <immintrin.h>

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

/// 24 of the 32 registers hold sums.
constexpr size_t float_tile_tokens = 12;

/// GCC 12 warns of an uninitialised variable inside the unmasked conversions.
constexpr __mmask16 all_lanes = 0xFFFF;

ENGINE_INLINE Floats fused_multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

template <bool Wide>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  // With the intrinsic, GCC 12 copies each sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(weights), "v"(activations));
  return partial;
}

ENGINE_INLINE Table table_of(const int8_t* levels) {
  return as<Table>(_mm512_maskz_broadcast_i32x4(all_lanes, load<__m128i>(levels)));
}
ENGINE_INLINE Ints look_up(Table table, Words indices) {
  return as<Ints>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(indices)));
}

ENGINE_INLINE Bytes low_bytes(Ints values) {
  return as<Bytes>(_mm512_maskz_cvtepi32_epi8(all_lanes, as<__m512i>(values)));
}

ENGINE_INLINE Ints extend(Bytes bytes) { return as<Ints>(_mm512_maskz_cvtepi8_epi32(all_lanes, as<__m128i>(bytes))); }
ENGINE_INLINE Words extend(Halves halves) {
  return as<Words>(_mm512_maskz_cvtepu16_epi32(all_lanes, as<__m256i>(halves)));
}

ENGINE_INLINE Floats widen(Halves halves) { return _mm512_maskz_cvtph_ps(all_lanes, as<__m256i>(halves)); }
ENGINE_INLINE Halves narrow(Floats values) {
  return as<Halves>(_mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
}

#ifdef __AVX512BF16__
ENGINE_INLINE Halves narrow_to_bf16(Floats values) { return as<Halves>(_mm512_maskz_cvtneps_pbh(all_lanes, values)); }

/// Adds the two products in each lane.
ENGINE_INLINE Floats dot_bf16(Floats sums, Ints weights, Ints activations) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(activations));
  return sums;
}
#endif

}  // namespace
}  // namespace engine::cpu

#include "kernels/isa/vnni.hpp"
#include "kernels/isa/word_by_word.hpp"
