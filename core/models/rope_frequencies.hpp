#pragma once

#include <vector>

#include "core/models/checkpoint.hpp"
#include "core/models/settings.hpp"

namespace engine::models {

struct RopeFrequencies {
  std::vector<float> frequencies;  ///< the angle by which each pair of a head turns from one position to the next
  float scale = 1;
  uint32_t context = 0;  ///< that the scaling is meant to reach, if it says
};

/// After the model's scaling. `local` asks for those of the sliding layers, in a family where they have their own.
/// Throws bad_input for a scaling that is not supported.
RopeFrequencies rope_frequencies(const Settings& settings, Checkpoint& checkpoint, uint32_t head_size, bool local);

}  // namespace engine::models
