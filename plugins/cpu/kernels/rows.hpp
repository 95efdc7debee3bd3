// Element-wise work, norms and the softmax of attention, on rows of any length that are already in the cache.
#pragma once

#include ENGINE_ISA_HEADER
#include "kernels/kernels.hpp"

namespace engine::cpu {
namespace {

ENGINE_INLINE Floats load_tail(const float* x, size_t count, float filler = 0) {
  Floats tail = splat(filler);
  __builtin_memcpy(&tail, x, count * sizeof(float));
  return tail;
}

/// out = function(inputs...), a vector at a time.
template <typename Out, typename Function, typename... Inputs>
ENGINE_INLINE void map(size_t count, Out* out, Function function, const Inputs*... inputs) {
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) store(out + i, function(load<Floats>(inputs + i)...));
  if (i == count) return;
  const auto tail = function(load_tail(inputs + i, count - i)...);
  __builtin_memcpy(out + i, &tail, (count - i) * sizeof(Out));
}

/// The mean of function(x - centre), where function(0) is 0.
template <typename Function>
ENGINE_INLINE float mean_about(const float* x, size_t count, float centre, Function function) {
  Floats sums = {};
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) sums += function(load<Floats>(x + i) - centre);
  if (i < count) sums += function(load_tail(x + i, count - i, centre) - centre);
  return fold(sums, plus) / static_cast<float>(count);
}

inline void add(const float* a, const float* b, size_t count, float* out) { map(count, out, plus, a, b); }

inline void multiply(const float* a, const float* b, size_t count, float* out) {
  map(count, out, [](Floats x, Floats y) { return x * y; }, a, b);
}

inline void add_scaled(const float* x, float factor, size_t count, float* sums) {
  map(count, sums, [factor](Floats value, Floats sum) { return sum + value * factor; }, x, sums);
}

inline void silu(const float* x, size_t count, float* out) {
  map(count, out, [](Floats value) { return value / (1.0F + exponential(-value)); }, x);
}

inline void gelu_tanh(const float* x, size_t count, float* out) {
  // (1 + tanh u) / 2 is the sigmoid of 2u.
  const auto gelu = [](Floats v) { return v / (1.0F + exponential(-1.59576912F * (v + 0.044715F * v * v * v))); };
  map(count, out, gelu, x);
}

inline void to_f16(const float* x, size_t count, uint16_t* out) {
  map(count, out, [](Floats value) { return narrow(value); }, x);
}

inline void normalise(const float* x, size_t count, const RowNorm& norm, float* out) {
  const float mean = norm.centred ? mean_about(x, count, 0, [](Floats value) { return value; }) : 0;
  const float variance = mean_about(x, count, mean, [](Floats value) { return value * value; });
  const float factor = 1 / __builtin_sqrtf(variance + norm.epsilon);
  map(count, out, [=](Floats value) { return (value - mean) * factor; }, x);
  if (norm.weight != nullptr) multiply(out, norm.weight, count, out);
  if (norm.bias != nullptr) add(out, norm.bias, count, out);
}

inline void softmax_step(const SoftmaxStep& step) {
  float* scores = step.scores + step.scored.begin;
  const size_t count = step.scored.end - step.scored.begin;
  if (const float cap = step.soft_cap; cap != 0) {
    map(count, scores, [cap](Floats x) { return cap - 2 * cap / (exponential(x * (2 / cap)) + 1.0F); }, scores);
  }
  // Overwritten and not added to, since a page holds rubbish beyond its last key.
  for (size_t i = step.scored.begin; i < step.visible.begin; ++i) step.scores[i] = -__builtin_inff();
  for (size_t i = step.visible.end; i < step.scored.end; ++i) step.scores[i] = -__builtin_inff();

  SoftmaxState& state = *step.state;
  Floats maxima = splat(state.maximum);
  for (size_t i = 0; i < count; i += lanes) maxima = larger(maxima, load<Floats>(scores + i));
  const float maximum = fold(maxima, larger);
  if (maximum != state.maximum) {
    const Floats decay = exponential(splat(state.maximum - maximum));
    map(step.output_size, step.output, [decay](Floats value) { return value * decay; }, step.output);
    state = {maximum, state.sum * decay[0]};
  }

  Floats sums = {};
  for (size_t i = 0; i < count; i += lanes) {
    const Floats weights = exponential(load<Floats>(scores + i) - maximum);
    store(scores + i, weights);
    sums += weights;
  }
  state.sum += fold(sums, plus);
}

}  // namespace
}  // namespace engine::cpu
