// AVX2 with AVX-VNNI. portable.hpp says what each name means.
#pragma once

#include "kernels/isa/avx2_vectors.hpp"
#include "kernels/isa/vnni.hpp"

namespace engine::cpu {
namespace {

template <bool Wide>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  // With the intrinsic, GCC 12 copies each sum to another register and back.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(partial) : "x"(weights), "x"(activations));
  return partial;
}

}  // namespace
}  // namespace engine::cpu

#include "kernels/isa/word_by_word.hpp"
