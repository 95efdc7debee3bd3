// What a tier provides. This table is the only symbol that its object file exports; see tier.cpp.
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
};

struct ProductKernels {
  size_t slab;
  size_t token_bytes;  ///< of a slab of activations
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

/// One query's scores over a page of keys, and what it has gathered from earlier pages.
struct SoftmaxStep {
  float* scores;  ///< become weights
  Range scored;   ///< whole strips
  Range visible;  ///< within `scored`
  float soft_cap;
  SoftmaxState* state;
  float* output;  ///< is rescaled to the new maximum
  size_t output_size;
};

struct Kernels {
  size_t strip_rows;
  ProductKernels floats[float_format_count];
  ProductKernels integers[integer_format_count];

  // The output may be one of the inputs.
  void (*normalise)(const float* x, size_t count, const RowNorm& norm, float* out);
  void (*add)(const float* a, const float* b, size_t count, float* out);
  void (*multiply)(const float* a, const float* b, size_t count, float* out);
  void (*add_scaled)(const float* x, float factor, size_t count, float* sums);
  void (*silu)(const float* x, size_t count, float* out);
  void (*gelu_tanh)(const float* x, size_t count, float* out);
  void (*to_f16)(const float* x, size_t count, uint16_t* out);
  void (*softmax_step)(const SoftmaxStep& step);
};

extern const Kernels portable_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;

}  // namespace engine::cpu
