// The gated delta rule. The columns of a state do not meet, so a strip of them stays in the L1 cache for many tokens.
// One pass over it applies a token's update, reads that token's output and recalls the next token's key: four
// multiplications for each load and store.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/vectors.hpp"

namespace engine::cpu {
namespace {

inline void delta_steps(const DeltaSteps& steps) {
  const size_t rows = steps.rows;
  float* const state = steps.state;
  Floats recalled[strip_vectors] = {};
  for (size_t row = 0; row < rows; ++row) {
    prefetch<strip_rows * sizeof(float)>(state + row * strip_rows + 2 * prefetch_distance / sizeof(float));
    ENGINE_UNROLL
    for (size_t i = 0; i < strip_vectors; ++i) {
      recalled[i] += load<Floats>(state + row * strip_rows + i * lanes) * steps.keys[row];
    }
  }

  for (size_t token = 0; token < steps.tokens; ++token) {
    const float* query = steps.queries + token * rows;
    const float* key = steps.keys + token * rows;
    const float* next_key = token + 1 < steps.tokens ? key + rows : key;
    const float decay = steps.decays[token];
    float* values = steps.values + token * steps.value_stride;
    Floats changes[strip_vectors];
    Floats outputs[strip_vectors] = {};
    ENGINE_UNROLL
    for (size_t i = 0; i < strip_vectors; ++i) {
      changes[i] = (load<Floats>(values + i * lanes) - recalled[i] * decay) * steps.strengths[token];
      recalled[i] = Floats{};
    }
    for (size_t row = 0; row < rows; ++row) {
      const Floats factors[] = {splat(key[row]), splat(query[row]), splat(next_key[row])};
      ENGINE_UNROLL
      for (size_t i = 0; i < strip_vectors; ++i) {
        float* address = state + row * strip_rows + i * lanes;
        const Floats updated = load<Floats>(address) * decay + changes[i] * factors[0];
        store(address, updated);
        outputs[i] += updated * factors[1];
        recalled[i] += updated * factors[2];
      }
    }
    ENGINE_UNROLL
    for (size_t i = 0; i < strip_vectors; ++i) store(values + i * lanes, outputs[i]);
  }
}

}  // namespace
}  // namespace engine::cpu
