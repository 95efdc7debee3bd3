#pragma once

#include <engine/kit/backend.hpp>
#include <engine/kit/scratch.hpp>

#include "plugins/cuda/operations/operation.hpp"
#include "plugins/cuda/operations/sampler.hpp"

namespace engine::cuda {

/// A model as kernels to launch and bytes to allocate. Making one touches no device, so `plan` and `load` agree.
struct Blueprint {
  struct Program {
    std::vector<kit::Task> tasks;
    std::vector<Operations> operations;  ///< for each task
    kit::ScratchLayout scratch;

    bool calls_library(const kit::Counts& counts) const;
  };

  /// Where the parts of the one scratch allocation start.
  struct Offsets {
    size_t step = 0;
    size_t values = 0;
    size_t workspace = 0;
    size_t counters = 0;
    size_t samples = 0;
    size_t end = 0;
  };

  Blueprint(kit::Model source, const kit::Limits& limits, const Target& target, bool has_blas);
  Blueprint(const Blueprint&) = delete;
  Blueprint& operator=(const Blueprint&) = delete;

  kit::Plan plan() const;

  const kit::Model model;
  const kit::Limits limits;
  KernelSet kernels;
  WeightStore weights;
  CacheStore caches;
  const Kernel* stamp;
  std::vector<Program> programs;
  std::optional<Sampler> sampler;  ///< if a program has wanted rows
  Offsets offsets;
};

}  // namespace engine::cuda
