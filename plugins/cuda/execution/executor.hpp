#pragma once

#include <engine/kit/backend.hpp>

#include "plugins/cuda/execution/blueprint.hpp"

namespace engine::cuda {

/// Compiles the blueprint's kernels and uploads its weights.
std::unique_ptr<kit::Executor> load_executor(Gpu& gpu, const kit::Host& host, Modules& modules,
                                             std::unique_ptr<Blueprint> blueprint, kit::Weights& weights);

}  // namespace engine::cuda
