// Partial sums for vpdpbusd, at either width. Include it after `fused_multiply_add`.
//
// A partial sum starts from the bits of `rounder`, so that it is at any time the float rounder + sum. One FMA then
// takes the rounder off and applies the scale, which saves the conversion. It is exact: a scale has at most 19 bits.
#pragma once

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

/// 12 partial sums cover the latency of both multipliers.
constexpr size_t integer_tile_tokens = 6;
constexpr bool unsigned_bytes = true;
constexpr bool wide_partials = true;

ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) { return as<int32_t>(rounder) + low + high; }

struct Scale {
  Floats factor;
  Floats bias;
};

ENGINE_INLINE Scale scale_of(Floats factor) { return {factor, factor * -rounder}; }

template <bool Wide>
ENGINE_INLINE Floats scaled(Ints partial, const Scale& scale) {
  return fused_multiply_add(as<Floats>(partial), scale.factor, scale.bias);
}

}  // namespace
}  // namespace engine::cpu
