// From the C structs to the kit's data, on the plugin's side.
#pragma once

#include <engine/plugin_sampling.h>

#include <engine/kit/step.hpp>

namespace engine::kit::abi {

/// Validated. A node with anything that this kit does not know has op::Unknown.
Model read_model(const EngineModel* model);

/// The same for a model of just one node with its operands, so that the cost does not grow with the model.
Model read_single_node(const EngineModel* model, uint32_t program, uint32_t node);

Limits read_limits(const EngineLimits* limits);

/// Not validated. `sampling` may be null.
Step read_step(const EngineStep* step, const EngineSampling* sampling, const Model& model, const Limits& limits);

SamplingRow read_sampling_row(const EngineSamplingRow& row, size_t vocabulary);

}  // namespace engine::kit::abi
