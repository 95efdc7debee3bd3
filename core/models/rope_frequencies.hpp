#pragma once

#include <vector>

#include "core/models/checkpoint.hpp"

namespace engine::models {

/// The angle by which each pair of a head turns from one position to the next, after the model's scaling.
/// Throws bad_input for a scaling that is not supported.
std::vector<float> rope_frequencies(const ModelFiles& files, Checkpoint& checkpoint, uint32_t head_size);

}  // namespace engine::models
