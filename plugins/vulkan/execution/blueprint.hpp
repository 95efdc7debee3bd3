#pragma once

#include <engine/kit/backend.hpp>
#include <engine/kit/scratch.hpp>

#include "plugins/vulkan/execution/cache_store.hpp"
#include "plugins/vulkan/execution/weight_store.hpp"

namespace engine::vulkan {

/// A model as tasks to record and bytes to allocate. Making one touches no device, so `plan` and `load` agree.
struct Blueprint {
  struct Program {
    std::vector<kit::Task> tasks;
    kit::ScratchLayout values;
  };

  Blueprint(kit::Model source, const kit::Limits& limits, const Target& target);
  Blueprint(const Blueprint&) = delete;
  Blueprint& operator=(const Blueprint&) = delete;

  kit::Plan plan() const;

  const kit::Model model;
  const kit::Limits limits;
  WeightStore weights;
  CacheStore caches;
  std::vector<Program> programs;

  Heap scratch;
  Heap::Extent step;
  Heap::Extent values;
  Heap::Extent workspace;  ///< starts with `counter_bytes` that are zero between dispatches
  Heap::Extent samples;
};

}  // namespace engine::vulkan
