// The vector types of the tier being compiled, with what GCC's and Clang's vector extensions give on any processor.
// isa/ adds the few operations that need an instruction set's own instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#define ENGINE_INLINE [[gnu::always_inline]] inline
/// Arrays of vectors live in registers only if every loop over them is unrolled.
#define ENGINE_UNROLL _Pragma("GCC unroll 16")

namespace engine::cpu {
namespace {

constexpr size_t vector_bytes = ENGINE_VECTOR_BYTES;
constexpr size_t lanes = vector_bytes / 4;
constexpr size_t strip_vectors = 2;
constexpr size_t strip_rows = strip_vectors * lanes;
constexpr size_t cache_line = 64;

using Floats = float __attribute__((vector_size(vector_bytes)));
using Ints = int32_t __attribute__((vector_size(vector_bytes)));
using Words = uint32_t __attribute__((vector_size(vector_bytes)));
using Halves = uint16_t __attribute__((vector_size(vector_bytes / 2)));
using Bytes = int8_t __attribute__((vector_size(lanes)));
/// Sixteen bytes to look up, repeated to fill a vector.
using Table = uint8_t __attribute__((vector_size(vector_bytes)));

template <typename To, typename From>
ENGINE_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename T>
ENGINE_INLINE T load(const void* address) {
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
ENGINE_INLINE void store(void* address, T value) {
  __builtin_memcpy(address, &value, sizeof value);
}

/// Subtracting zero, unlike adding it, changes no float and so costs nothing.
ENGINE_INLINE Floats splat(float value) { return value - Floats{}; }
ENGINE_INLINE Ints splat(int32_t value) { return value - Ints{}; }

ENGINE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

/// Combines all lanes, in a fixed order.
template <typename Vector, typename Combine>
ENGINE_INLINE auto fold(Vector vector, Combine combine) {
  if constexpr (sizeof vector == 64) {
    return fold(combine(__builtin_shufflevector(vector, vector, 0, 1, 2, 3, 4, 5, 6, 7),
                        __builtin_shufflevector(vector, vector, 8, 9, 10, 11, 12, 13, 14, 15)),
                combine);
  } else if constexpr (sizeof vector == 32) {
    return fold(combine(__builtin_shufflevector(vector, vector, 0, 1, 2, 3),
                        __builtin_shufflevector(vector, vector, 4, 5, 6, 7)),
                combine);
  } else {
    vector = combine(vector, __builtin_shufflevector(vector, vector, 2, 3, 0, 1));
    return combine(vector, __builtin_shufflevector(vector, vector, 1, 0, 3, 2))[0];
  }
}

constexpr auto plus = [](auto a, auto b) { return a + b; };
constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };

/// Adding it to a small float leaves the nearest integer in the low bits.
constexpr float rounder = 0x1.8p23F;

/// e^x to 2e-7, and 0 below -64, so that nothing made from it is a slow subnormal. NaN stays NaN.
ENGINE_INLINE Floats exponential(Floats x) {
  x = x > 88.0F ? splat(88.0F) : x;
  const Floats shifted = x * 1.44269504F + rounder;
  const Floats power = shifted - rounder;
  const Floats rest = x - power * 0.693359375F + power * 2.12194440e-4F;  // ln 2 in two parts, the first one exact
  Floats series = rest * (1.0F / 720) + 1.0F / 120;
  series = series * rest + 1.0F / 24;
  series = series * rest + 1.0F / 6;
  series = series * rest + 0.5F;
  series = series * rest + 1.0F;
  series = series * rest + 1.0F;
  return x < -64.0F ? Floats{} : series * as<Floats>((as<Words>(shifted) + 127) << 23);
}

/// How far to prefetch in each stream of a matrix. On a Zen 3, twice as far or not at all lost a sixth of the
/// bandwidth.
constexpr size_t prefetch_distance = 16 * vector_bytes;

enum class Into { l1 = 3, l2 = 2 };

template <size_t Count, Into Cache = Into::l1>
ENGINE_INLINE void prefetch(const void* first) {
  ENGINE_UNROLL
  for (size_t at = 0; at < Count; at += cache_line) {
    __builtin_prefetch(static_cast<const char*>(first) + at, 0, static_cast<int>(Cache));
  }
}

}  // namespace
}  // namespace engine::cpu
