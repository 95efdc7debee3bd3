// Any processor: plain vector extensions, which become SSE2 on x86-64. This file also says what every tier provides.
#pragma once

#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

/// The tokens that share each load of weights: as many as the registers allow.
constexpr size_t integer_tile_tokens = 2;
constexpr size_t float_tile_tokens = 4;

/// Whether `dot` wants 8-bit weights as unsigned, like the narrower ones, or as signed.
constexpr bool unsigned_bytes = false;
/// Whether `dot` treats weights of any width alike.
constexpr bool wide_partials = false;

using Shorts = int16_t __attribute__((vector_size(vector_bytes)));
using WrappingShorts = uint16_t __attribute__((vector_size(vector_bytes)));

ENGINE_INLINE Shorts even_bytes(Ints bytes) { return as<Shorts>(as<WrappingShorts>(bytes) << 8) >> 8; }
ENGINE_INLINE Shorts odd_bytes(Ints bytes) { return as<Shorts>(bytes) >> 8; }
ENGINE_INLINE Ints add_halves(Ints pairs) { return (as<Ints>(as<Words>(pairs) << 16) >> 16) + (pairs >> 16); }

/// A partial sum from the sums over bytes 0 and 1, and 2 and 3. Below 8 bits it is two 16-bit sums here. They may wrap
/// on the way, since a whole group of centred weights fits.
ENGINE_INLINE int32_t partial_of(int32_t low, int32_t high) {
  return as<int32_t>((as<uint32_t>(low) & 0xFFFF) | as<uint32_t>(high) << 16);
}

/// Adds the four products of bytes in each lane to a partial sum. Activations are within -127..127.
template <bool Wide>
ENGINE_INLINE Ints dot(Ints partial, Ints weights, Ints activations) {
  const Shorts pairs = even_bytes(weights) * even_bytes(activations) + odd_bytes(weights) * odd_bytes(activations);
  if constexpr (Wide) return partial + add_halves(as<Ints>(pairs));
  return as<Ints>(as<WrappingShorts>(partial) + as<WrappingShorts>(pairs));
}

/// A group's scales, in the form in which `scaled` wants them.
using Scale = Floats;
ENGINE_INLINE Scale scale_of(Floats factor) { return factor; }

/// The total of a partial sum, times the scale.
template <bool Wide>
ENGINE_INLINE Floats scaled(Ints partial, Scale scale) {
  return to_floats(Wide ? partial : add_halves(partial)) * scale;
}

ENGINE_INLINE Table table_of(const int8_t* levels) { return load<Table>(levels); }

/// Replaces each byte, which is below 16, with that entry of the table.
[[gnu::noinline]] inline Ints look_up(Table table, Words indices) {
  auto bytes = as<Table>(indices);
  ENGINE_UNROLL
  for (size_t i = 0; i < vector_bytes; ++i) bytes[i] = table[bytes[i]];
  return as<Ints>(bytes);
}

ENGINE_INLINE Bytes low_bytes(Ints values) { return __builtin_convertvector(values, Bytes); }

ENGINE_INLINE Ints extend(Bytes bytes) { return __builtin_convertvector(bytes, Ints); }
ENGINE_INLINE Words extend(Halves halves) { return __builtin_convertvector(halves, Words); }

/// From f16.
ENGINE_INLINE Floats widen(Halves halves) {
  const Words bits = __builtin_convertvector(halves, Words);
  const Words magnitude = (bits & 0x7FFF) << 13;
  // A subnormal is built from a normal number, since arithmetic on subnormals is slow.
  const Words normal = magnitude + (112U << 23);
  const Words subnormal = as<Words>(as<Floats>(magnitude + (113U << 23)) - 0x1p-14F);
  const Words finite = as<Ints>(magnitude) < 1 << 23 ? subnormal : normal;
  return as<Floats>((as<Ints>(magnitude) >= 31 << 23 ? magnitude | 0x7F800000 : finite) | (bits & 0x8000) << 16);
}

/// Rounds to the nearest f16, ties to even.
ENGINE_INLINE Halves narrow(Floats values) {
  const Words magnitude = as<Words>(values) & 0x7FFFFFFF;
  const Words subnormal = as<Words>(as<Floats>(magnitude) + 0.5F) - as<uint32_t>(0.5F);
  const Words normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  Words bits = magnitude < 113U << 23 ? subnormal : normal;
  bits = magnitude >= 143U << 23 ? Words{} + 0x7C00 : bits;
  bits = magnitude > 0x7F800000 ? Words{} + 0x7E00 : bits;
  return __builtin_convertvector(bits | (as<Words>(values) >> 16 & 0x8000), Halves);
}

}  // namespace
}  // namespace engine::cpu

#include "kernels/isa/word_by_word.hpp"
