// dot_sixteen for instruction sets that broadcast four activations at a time. Include it after `dot`.
#pragma once

#include "kernels/layout.hpp"
#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

/// Adds the products of a run's 16 columns from `column` on to the partial sums of each token.
template <bool Wide, size_t Tokens, typename Run>
ENGINE_INLINE void dot_sixteen(Ints (&partials)[Tokens][strip_vectors], const Run& run, const QuantisedRun* activations,
                               size_t column) {
  ENGINE_UNROLL
  for (size_t word = column / 4; word < column / 4 + 4; ++word) {
    const Ints weights[] = {run.bytes(word, 0), run.bytes(word, 1)};
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token) {
      const Ints four = splat(load<int32_t>(activations[token * slab_runs].quants + 4 * word));
      partials[token][0] = dot<Wide>(partials[token][0], weights[0], four);
      partials[token][1] = dot<Wide>(partials[token][1], weights[1], four);
    }
  }
}

}  // namespace
}  // namespace engine::cpu
