#pragma once

#include <engine/kit/backend.hpp>

#include "core/backends/partition.hpp"

namespace engine::backends {

/// Loads each part on its side's backend, which may be null for an empty one. A step runs the segments in turn, with
/// values crossing through host memory.
std::unique_ptr<kit::Executor> load_split(const kit::Model& model, Partition partition,
                                          const std::vector<kit::Backend*>& backends, const kit::Limits& limits,
                                          kit::Weights& weights);

}  // namespace engine::backends
