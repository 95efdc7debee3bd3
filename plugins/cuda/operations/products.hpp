// The ways to run a projection. projection.cpp picks one for each step.
#pragma once

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {

/// Whether kernels/product.cu can take these weights: on this card at all, and then in one launch.
bool runs_on_tensor_cores(kernels::Format format, const Target& target);
bool share_a_launch(kernels::Format a, kernels::Format b);

/// Decodes weights in registers, in one launch for all products. For steps of up to `most_rows`.
std::unique_ptr<Operation> make_fused_product(Setup& setup, const kit::Projection& projection, size_t most_rows);

/// Expands weights to 16-bit floats, a slice at a time, and calls cuBLAS.
std::unique_ptr<Operation> make_blas_product(Setup& setup, const kit::Projection& projection);

/// In f32, without tensor cores.
std::unique_ptr<Operation> make_plain_product(Setup& setup, const kit::Projection& projection, size_t most_rows);

kernels::Finish to_kernel(kit::Finish finish);

}  // namespace engine::cuda
