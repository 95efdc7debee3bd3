// Shapes and launches kernels/product.cu.
#pragma once

#include <optional>

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {

/// Whether the tensor-core kernels can take these weights: on this card at all, and then in one launch.
bool runs_on_tensor_cores(kernels::Format format, const Target& target);
bool share_a_launch(kernels::Format a, kernels::Format b);

/// The columns of a matrix with its padding.
int padded_width(const kernels::Matrix& matrix);

/// The macros of kernels/tile_ring.cuh. The last format stands for any that are left out.
std::vector<std::string> define_formats(const std::vector<kernels::Format>& formats);

/// The shared memory that kernels/tile_ring.cuh gives to a tile of any of these formats.
int slot_bytes(const std::vector<kernels::Format>& formats);

struct ProductShape {
  std::vector<const kernels::Matrix*> matrices;
  kernels::NormKind norm;
  kernels::Finish finish;
  int top_k = 0;  ///< if the matrices are stacks of experts; for one token only
  bool leading_norm = false;
};

class ProductKernel {
 public:
  /// For one token if `token_tiles` is 0. Nothing if shared memory is too small for it.
  static std::optional<ProductKernel> plan(Setup& setup, const ProductShape& shape, int token_tiles);

  /// How many tokens share one pass over the weights.
  int tokens() const { return tokens_; }

  /// Adds the jobs and the warps to the parameters.
  void launch(const Frame& frame, kernels::ProductParameters p) const;

 private:
  void arrange_warps(int warps, int jobs_each, int chunks);

  const Kernel* kernel_ = nullptr;
  int tokens_ = 0;
  int blocks_ = 0;
  std::vector<int> first_jobs_;
  int jobs_ = 0;
  int row_warps_ = 0;
  int column_warps_ = 0;
  int shared_bytes_ = 0;
};

}  // namespace engine::cuda
