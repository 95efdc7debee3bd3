// The running softmax of flash attention, on scores that are in the L1 cache. It is bound by the exponential.
#pragma once

#include "kernels/rows.hpp"

namespace engine::cpu {
namespace {

/// Scales, caps and masks one query's scores, and returns the largest that it has met.
ENGINE_INLINE float adjust_scores(const SoftmaxSteps& steps, float* scores, float maximum) {
  const auto [begin, end] = steps.scored;
  const size_t count = end - begin;
  if (steps.key_scales != nullptr) multiply(scores + begin, steps.key_scales + begin, count, scores + begin);
  if (const float cap = steps.soft_cap; cap != 0) {
    curve<hyperbolic_tangent>(scores + begin, count, {1 / cap, cap}, scores + begin);
  }

  Ints numbers = {};
  ENGINE_UNROLL
  for (size_t lane = 0; lane < lanes; ++lane) numbers[lane] = static_cast<int32_t>(lane);
  const auto visible_count = static_cast<uint32_t>(steps.visible.end - steps.visible.begin);
  Floats maxima = splat(maximum);
  for (size_t i = begin; i < end; i += lanes) {
    auto values = load<Floats>(scores + i);
    if (i < steps.visible.begin || i + lanes > steps.visible.end) {
      // Replaced and not added to, since a page holds rubbish beyond its last key.
      const Words places = as<Words>(numbers) + static_cast<uint32_t>(i - steps.visible.begin);
      values = places < visible_count ? values : splat(-__builtin_inff());
      store(scores + i, values);
    }
    maxima = larger(maxima, values);
  }
  return fold(maxima, larger);
}

inline void softmax_steps(const SoftmaxSteps& steps) {
  const auto [begin, end] = steps.scored;
  // Two passes over the queries, so that the processor overlaps their chains of dependent steps.
  for (size_t query = 0; query < steps.queries; ++query) {
    SoftmaxState& state = steps.states[query];
    const float maximum = adjust_scores(steps, steps.scores + query * float_stride, state.maximum);
    if (maximum == state.maximum) continue;
    const Floats decay = exponential(splat(state.maximum - maximum));
    float* output = steps.outputs + query * steps.output_size;
    for (size_t i = 0; i < steps.output_size; i += lanes) store(output + i, load<Floats>(output + i) * decay);
    state = {maximum, state.sum * decay[0]};
  }

  for (size_t query = 0; query < steps.queries; ++query) {
    float* scores = steps.scores + query * float_stride;
    const float maximum = steps.states[query].maximum;
    Floats sums = {};
    for (size_t i = begin; i < end; i += lanes) {
      const Floats weights = exponential(load<Floats>(scores + i) - maximum);
      store(scores + i, weights);
      sums += weights;
    }
    steps.states[query].sum += fold(sums, plus);
    if (steps.value_scales != nullptr)
      multiply(scores + begin, steps.value_scales + begin, end - begin, scores + begin);
  }
}

}  // namespace
}  // namespace engine::cpu
