#pragma once

#include <vector>

#include "core/runtime/benchmark.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine {

/// Throws bad_input unless the model's plugin has the timing extension.
void require_timing(LoadedModel& model);

/// Where the time of one run of the test goes, after a warm-up: one timing a name, the longest first.
std::vector<kit::Timing> profile(LoadedModel& model, const SpeedTest& test);

}  // namespace engine
