#pragma once

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {

/// One of the two products of an expert block, for any number of picks: gate with up, or down.
class ExpertProduct {
 public:
  /// `second` is up, or null. A `group_size` of 0 asks for plain f32 arithmetic, which needs no groups.
  ExpertProduct(Setup& setup, const kernels::Matrix& first, const kernels::Matrix* second, int group_size);

  /// Whether shared memory holds the tensor-core kernel for groups of that size.
  static bool fits(const Target& target, const std::vector<kernels::Format>& formats, int group_size);

  /// The bytes of `staging` that `enqueue` needs for that many rows of input.
  size_t staging_bytes(size_t rows) const;

  /// `groups` counts the picks if they are not grouped. Adds the input and the blocks to the parameters.
  void enqueue(const Frame& frame, const kernels::Rows& input, size_t rows, Address staging, size_t groups,
               kernels::ExpertProductParameters p) const;

 private:
  const kernels::Matrix& first_;
  bool plain_;
  const Kernel* prepare_;
  const Kernel* kernel_ = nullptr;
  int warps_ = 4;
  int block_rows_ = 4;
  int shared_bytes_ = 0;
};

}  // namespace engine::cuda
