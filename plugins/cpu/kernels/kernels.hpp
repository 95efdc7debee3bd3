// What a tier provides. Each table here is the only symbol that an object file exports.
//
// Those files are compiled with a tier's instructions switched on. The linker keeps one copy of an inline function or
// template, and a copy from there could then run on a processor that lacks them. So all that they include is in an
// anonymous namespace and calls nothing from the standard library, and the tables need no code to initialise them. A
// test checks the object files for both.
#pragma once

#include "kernels/layout.hpp"

namespace engine::cpu {

/// sums[token][row] += weights[row][column] * activations[token][column], for one strip and at most one slab.
struct StripProduct {
  Strip weights;
  const std::byte* activations;
  size_t columns;
  size_t tokens;
  float* sums;
  size_t sum_stride;
  bool starts_sums = false;  ///< whatever they hold counts as zero
};

struct ProductKernels {
  size_t slab;
  size_t token_bytes;  ///< of a slab of activations
  size_t run_bytes;    ///< of a run of them
  /// Turns at most a slab of one token's activations into what `multiply` reads.
  void (*prepare)(const float* activations, size_t columns, std::byte* prepared);
  void (*multiply)(const StripProduct& product);
};

struct RowNorm {
  bool centred;
  float epsilon;
  const float* weight;  ///< may be null
  const float* bias;    ///< may be null
};

/// Indices [begin, end).
struct Range {
  size_t begin;
  size_t end;
};

/// The running softmax of one query.
struct SoftmaxState {
  float maximum;
  float sum;
};

/// The scores of one token's queries over some keys, and what each has gathered from earlier keys.
struct SoftmaxSteps {
  size_t queries;
  float* scores;  ///< [query][float_stride]; become weights
  Range scored;   ///< whole strips
  Range visible;  ///< within `scored`
  float soft_cap;
  SoftmaxState* states;
  float* outputs;  ///< [query][output_size]; are rescaled to the new maximum
  size_t output_size;
  const float* key_scales;  ///< both null, or for each key
  const float* value_scales;
};

/// Some tokens of the delta rule on a strip of one head's state, which is [row][strip_rows].
struct DeltaSteps {
  float* state;
  size_t rows;
  size_t tokens;
  const float* queries;  ///< [token][row], normalised and scaled
  const float* keys;     ///< [token][row], normalised
  const float* decays;
  const float* strengths;
  float* values;  ///< become the outputs
  size_t value_stride;
};

/// out = scale * function(input_scale * x)
struct Scales {
  float input_scale = 1;
  float scale = 1;
};
using Curve = void (*)(const float* x, size_t count, Scales scales, float* out);

struct FloatKernels {
  size_t strip_rows;
  ProductKernels floats[float_format_count];

  // The output may be one of the inputs.
  void (*normalise)(const float* x, size_t count, const RowNorm& norm, float* out);
  void (*add)(const float* a, const float* b, size_t count, float* out);
  void (*multiply)(const float* a, const float* b, size_t count, float* out);
  void (*add_scaled)(const float* x, float factor, size_t count, float* sums);
  void (*add_products)(const float* a, const float* b, size_t count, float* sums);
  /// x = clamp(x, low, high) + offset
  void (*clamp)(float* x, size_t count, float low, float high, float offset);
  Curve identity, silu, gelu, gelu_tanh, sigmoid, tanh;

  /// Turns pairs of elements, which are neighbours if `interleaved`. `angles` has the cosines, then the sines.
  void (*rotate)(float* x, size_t pairs, bool interleaved, const float* angles);
  void (*to_f16)(const float* x, size_t count, uint16_t* out);
  /// Returns the scale.
  float (*to_i8)(const float* x, size_t count, int8_t* out);
  void (*softmax_steps)(const SoftmaxSteps& steps);
  void (*delta_steps)(const DeltaSteps& steps);
};

struct IntegerKernels {
  ProductKernels formats[integer_format_count];
};

/// A tier. Those with the same vectors share the tables that their further instructions would not speed up.
struct Kernels : FloatKernels {
  const IntegerKernels* integers;
  const ProductKernels* rounding_bf16 = nullptr;  ///< for bf16 weights, if activations may be rounded to bf16
  bool rounds_twice = false;                      ///< integer weights meet each activation as two bytes
};

extern const FloatKernels portable_floats, avx2_floats, avx512_floats, neon_floats;
extern const IntegerKernels portable_integers, avx2_integers, avx_vnni_integers, avx512_integers, neon_integers,
    neon_dot_integers, neon_i8mm_integers;
extern const ProductKernels avx512_bf16;

}  // namespace engine::cpu
