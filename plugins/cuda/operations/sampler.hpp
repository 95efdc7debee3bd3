#pragma once

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {

/// Launches kernels/sample.cu.
class Sampler {
 public:
  explicit Sampler(Setup& setup);

  void feed(const Frame& frame, kit::ValueId ids) const;
  void sample(const Frame& frame, kit::ValueId logits, Address host_samples) const;

 private:
  const Kernel* feed_;
  const Kernel* sample_;
};

}  // namespace engine::cuda
