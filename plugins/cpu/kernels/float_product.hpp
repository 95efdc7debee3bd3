// Floating-point weights times activations, for linears and for both products of attention. Few tokens are bound by
// memory, many by the FMA units.
#pragma once

#include ENGINE_ISA_HEADER
#include "kernels/kernels.hpp"

namespace engine::cpu {
namespace {

/// Weights that are widened to meet f32 activations. A unit is the columns that lie together in a stream.
template <FloatFormat Format>
struct Widened {
  static constexpr size_t unit_columns = Format == FloatFormat::bf16 ? 2 : 1;
  static constexpr size_t unit_bytes = strip_rows * (Format == FloatFormat::f16  ? 2
                                                     : Format == FloatFormat::i8 ? 1
                                                                                 : 4);
  static constexpr size_t activation_bytes = sizeof(float);

  static void prepare(const float* activations, size_t columns, std::byte* prepared) {
    __builtin_memcpy(prepared, activations, columns * sizeof(float));
    if (columns % unit_columns != 0) store(prepared + columns * sizeof(float), 0.0F);
  }

  ENGINE_INLINE static Floats weights_of(const std::byte* unit, size_t column, size_t vector) {
    if constexpr (Format == FloatFormat::f32) return load<Floats>(unit + vector * sizeof(Floats));
    if constexpr (Format == FloatFormat::f16) return widen(load<Halves>(unit + vector * sizeof(Halves)));
    if constexpr (Format == FloatFormat::i8) return to_floats(extend(load<Bytes>(unit + vector * sizeof(Bytes))));
    const auto pairs = load<Words>(unit + vector * sizeof(Words));
    return as<Floats>(column == 0 ? pairs << 16 : pairs & 0xFFFF0000);
  }

  template <size_t Tokens>
  ENGINE_INLINE static void add_unit(const std::byte* unit, const std::byte* activations,
                                     Floats (&sums)[Tokens][strip_vectors]) {
    ENGINE_UNROLL
    for (size_t column = 0; column < unit_columns; ++column) {
      const Floats weights[] = {weights_of(unit, column, 0), weights_of(unit, column, 1)};
      ENGINE_UNROLL
      for (size_t token = 0; token < Tokens; ++token) {
        const Floats activation = splat(load<float>(activations + (token * float_stride + column) * sizeof(float)));
        sums[token][0] += weights[0] * activation;
        sums[token][1] += weights[1] * activation;
      }
    }
  }
};

template <typename Format>
struct FloatProduct {
  static constexpr size_t token_bytes = float_stride * Format::activation_bytes;
  static constexpr size_t unit_activations = Format::unit_columns * Format::activation_bytes;

  template <size_t Tokens>
  static void tile(const StripProduct& product, size_t first_token) {
    // An FMA unit needs several sums in flight, so few tokens keep a set for each unit of a step.
    constexpr size_t step = float_streams;
    constexpr size_t sets = Tokens < 4 ? step / Tokens : 1;
    const size_t stride = product.sum_stride;
    float* const out = product.sums + first_token * stride;
    Floats sums[sets][Tokens][strip_vectors] = {};

    const std::byte* unit = product.weights.first;
    const size_t streams = product.weights.stream_stride;
    const size_t advance = product.weights.column_stride;
    const std::byte* activations = product.activations + first_token * token_bytes;
    const std::byte* next_tile = activations + Tokens * token_bytes;
    size_t left = (product.columns + Format::unit_columns - 1) / Format::unit_columns;
    for (; left >= step; left -= step, unit += advance, activations += step * unit_activations) {
      if constexpr (Tokens == float_tile_tokens) {
        constexpr size_t share = Tokens * token_bytes * step * Format::unit_columns / float_slab;
        prefetch<share>(next_tile);
        next_tile += share;
      }
      ENGINE_UNROLL
      for (size_t i = 0; i < step; ++i) {
        prefetch<Format::unit_bytes>(unit + i * streams + prefetch_distance / Format::unit_bytes * advance);
        Format::add_unit(unit + i * streams, activations + i * unit_activations, sums[i % sets]);
      }
    }
    for (; left > 0; --left, unit += streams, activations += unit_activations) {
      Format::add_unit(unit, activations, sums[0]);
    }

    const bool starts = product.starts_sums;
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token) {
      ENGINE_UNROLL
      for (size_t vector = 0; vector < strip_vectors; ++vector) {
        float* address = out + token * stride + vector * lanes;
        Floats sum = sums[0][token][vector];
        ENGINE_UNROLL
        for (size_t set = 1; set < sets; ++set) sum += sums[set][token][vector];
        store(address, starts ? sum : sum + load<Floats>(address));
      }
    }
  }

  template <size_t Tokens>
  static void tiles(const StripProduct& product, size_t token) {
    for (; token + Tokens <= product.tokens; token += Tokens) tile<Tokens>(product, token);
    if constexpr (Tokens > 1) tiles<(Tokens > 8 ? 8 : Tokens > 4 ? 4 : Tokens / 2)>(product, token);
  }

  static void multiply(const StripProduct& product) { tiles<float_tile_tokens>(product, 0); }

  static constexpr ProductKernels kernels = {float_slab, token_bytes, run_size* Format::activation_bytes,
                                             Format::prepare, multiply};
};

}  // namespace
}  // namespace engine::cpu
