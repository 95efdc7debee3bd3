// Element-wise work and norms, on rows of any length that are already in the cache.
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

inline void add_products(const float* a, const float* b, size_t count, float* sums) {
  map(count, sums, [](Floats x, Floats y, Floats sum) { return sum + x * y; }, a, b, sums);
}

inline void clamp(float* x, size_t count, float low, float high, float offset) {
  map(count, x, [=](Floats v) { return (v < low ? splat(low) : v > high ? splat(high) : v) + offset; }, x);
}

ENGINE_INLINE Floats identity(Floats x) { return x; }
ENGINE_INLINE Floats sigmoid(Floats x) { return 1.0F / (1.0F + exponential(-x)); }
ENGINE_INLINE Floats silu(Floats x) { return x / (1.0F + exponential(-x)); }

/// (1 + tanh u) / 2 is the sigmoid of 2u.
ENGINE_INLINE Floats gelu_tanh(Floats x) {
  return x / (1.0F + exponential(-1.59576912F * (x + 0.044715F * x * x * x)));
}

ENGINE_INLINE Floats magnitude(Floats x) { return as<Floats>(as<Ints>(x) & 0x7FFFFFFF); }

/// Through formula 7.1.26 of Abramowitz and Stegun, which gives erf to 1.5e-7.
ENGINE_INLINE Floats gelu(Floats x) {
  const Floats t = 1.0F / (1.0F + 0.3275911F * 0.70710678F * magnitude(x));
  const Floats series = (((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t + 0.254829592F;
  const Floats tail = 0.5F * series * t * exponential(-0.5F * x * x);
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

/// Near zero the closed form cancels, and the series takes over.
ENGINE_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats square = x * x;
  const Floats series = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return square < 0.04F ? series : 1.0F - 2.0F / (exponential(x + x) + 1.0F);
}

template <Floats (*Function)(Floats)>
void curve(const float* x, size_t count, Scales scales, float* out) {
  map(count, out, [scales](Floats value) { return scales.scale * Function(scales.input_scale * value); }, x);
}

inline void rotate(float* x, size_t pairs, bool interleaved, const float* angles) {
  using Four = float __attribute__((vector_size(16)));
  const float* sines = angles + pairs;
  size_t pair = 0;
  for (; pair + 4 <= pairs; pair += 4) {
    float* low = x + (interleaved ? 2 * pair : pair);
    float* high = low + (interleaved ? 4 : pairs);
    const auto a = load<Four>(low);
    const auto b = load<Four>(high);
    const Four first = interleaved ? __builtin_shufflevector(a, b, 0, 2, 4, 6) : a;
    const Four second = interleaved ? __builtin_shufflevector(a, b, 1, 3, 5, 7) : b;
    const Four c = first * load<Four>(angles + pair) - second * load<Four>(sines + pair);
    const Four d = first * load<Four>(sines + pair) + second * load<Four>(angles + pair);
    store(low, interleaved ? __builtin_shufflevector(c, d, 0, 4, 1, 5) : c);
    store(high, interleaved ? __builtin_shufflevector(c, d, 2, 6, 3, 7) : d);
  }
  for (; pair < pairs; ++pair) {
    float* low = x + (interleaved ? 2 * pair : pair);
    float* high = low + (interleaved ? 1 : pairs);
    const float first = *low;
    *low = first * angles[pair] - *high * sines[pair];
    *high = first * sines[pair] + *high * angles[pair];
  }
}

inline float to_i8(const float* x, size_t count, int8_t* out) {
  // Compared as integers, a NaN is the largest, and so reaches the output through the scale.
  Ints magnitudes = {};
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) magnitudes = larger(magnitudes, as<Ints>(magnitude(load<Floats>(x + i))));
  if (i < count) magnitudes = larger(magnitudes, as<Ints>(magnitude(load_tail(x + i, count - i))));
  const auto largest = as<float>(fold(magnitudes, larger));
  const float inverse = largest > 1e-30F ? 127 / largest : 0;
  map(count, out, [inverse](Floats value) { return low_bytes(as<Ints>(value * inverse + rounder)); }, x);
  return largest * (1.0F / 127);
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

}  // namespace
}  // namespace engine::cpu
