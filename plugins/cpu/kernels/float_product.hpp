// Floating-point weights times f32 activations, for linears and for both products of attention. Few tokens are bound
// by memory, many by the FMA units.
#pragma once

#include ENGINE_ISA_HEADER
#include "kernels/kernels.hpp"

namespace engine::cpu {
namespace {

template <FloatFormat Format>
struct FloatProduct {
  static constexpr size_t column_bytes = strip_rows * (Format == FloatFormat::f32 ? 4 : 2);

  ENGINE_INLINE static Floats weights_of(const std::byte* column, size_t vector) {
    if constexpr (Format == FloatFormat::f32) return load<Floats>(column + vector * sizeof(Floats));
    if constexpr (Format == FloatFormat::f16) return widen(load<Halves>(column + vector * sizeof(Halves)));
    return as<Floats>(vector == 0 ? load<Words>(column) << 16 : load<Words>(column) & 0xFFFF0000);
  }

  template <size_t Tokens>
  ENGINE_INLINE static void add_column(const std::byte* column, const float* activations,
                                       Floats (&sums)[Tokens][strip_vectors]) {
    const Floats weights[] = {weights_of(column, 0), weights_of(column, 1)};
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token) {
      const Floats activation = splat(activations[token * float_stride]);
      sums[token][0] += weights[0] * activation;
      sums[token][1] += weights[1] * activation;
    }
  }

  template <size_t Tokens>
  static void tile(const StripProduct& product, size_t first_token) {
    // An FMA unit needs several sums in flight, so few tokens keep a set for each column of a step.
    constexpr size_t step = float_streams;
    constexpr size_t sets = Tokens < 4 ? step / Tokens : 1;
    Floats sums[sets][Tokens][strip_vectors] = {};

    const std::byte* column = product.weights.first;
    const size_t streams = product.weights.stream_stride;
    const size_t advance = product.weights.column_stride;
    const float* activations = reinterpret_cast<const float*>(product.activations) + first_token * float_stride;
    size_t left = product.columns;
    for (; left >= step; left -= step, column += advance, activations += step) {
      ENGINE_UNROLL
      for (size_t i = 0; i < step; ++i) {
        prefetch<column_bytes>(column + i * streams + prefetch_distance / column_bytes * advance);
        add_column(column + i * streams, activations + i, sums[i % sets]);
      }
    }
    for (; left > 0; --left, column += streams, ++activations) add_column(column, activations, sums[0]);

    const size_t stride = product.sum_stride;
    float* out = product.sums + first_token * stride;
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token, out += stride) {
      ENGINE_UNROLL
      for (size_t vector = 0; vector < strip_vectors; ++vector) {
        Floats sum = load<Floats>(out + vector * lanes);
        ENGINE_UNROLL
        for (size_t set = 0; set < sets; ++set) sum += sums[set][token][vector];
        store(out + vector * lanes, sum);
      }
    }
  }

  template <size_t Tokens>
  static void tiles(const StripProduct& product, size_t token) {
    for (; token + Tokens <= product.tokens; token += Tokens) tile<Tokens>(product, token);
    if constexpr (Tokens > 1) tiles<(Tokens > 4 ? Tokens - 2 : Tokens - 1)>(product, token);
  }

  static void multiply(const StripProduct& product) { tiles<float_tile_tokens>(product, 0); }
};

inline void copy_activations(const float* activations, size_t columns, std::byte* prepared) {
  __builtin_memcpy(prepared, activations, columns * sizeof(float));
}

template <FloatFormat Format>
constexpr ProductKernels float_kernels = {float_slab, float_stride * sizeof(float), copy_activations,
                                          FloatProduct<Format>::multiply};

}  // namespace
}  // namespace engine::cpu
