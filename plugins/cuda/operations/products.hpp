// The ways to run a projection. projection.cpp picks one for each step.
#pragma once

#include "plugins/cuda/operations/product_kernel.hpp"

namespace engine::cuda {

bool can_fuse(const Setup& setup, const kit::Projection& projection);

/// The most rows at which our own kernels beat cuBLAS.
size_t most_rows_without_blas(const Setup& setup, const kit::Projection& projection);

/// Decodes weights in registers, in one launch for all products. For steps of up to `most_rows`.
std::unique_ptr<Operation> make_fused_product(Setup& setup, const kit::Projection& projection, size_t most_rows);

/// Expands weights to 16-bit floats, a slice at a time, and calls cuBLAS.
std::unique_ptr<Operation> make_blas_product(Setup& setup, const kit::Projection& projection);

/// cuBLAS gets f16, which rounds eight times less, unless the weights may need the range of bf16.
bool multiplies_in_bf16(kernels::Format format, const Target& target);

/// In f32, without tensor cores.
std::unique_ptr<Operation> make_plain_product(Setup& setup, const kit::Projection& projection, size_t most_rows);

/// The residual or the factor, if the projection has one.
struct OtherOperand {
  OtherOperand(const Frame& frame, const kit::Projection& projection);

  Address address = 0;
  int stride = 0;
};

}  // namespace engine::cuda
