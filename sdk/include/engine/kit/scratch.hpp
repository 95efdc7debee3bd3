#pragma once

#include <cstddef>
#include <engine/kit/fusion.hpp>
#include <vector>

namespace engine::kit {

/// Where each stored value of a program lies in one arena.
struct ScratchLayout {
  static constexpr size_t unplaced = ~size_t{0};  ///< a constant, or a value inside a fused task

  std::vector<size_t> offsets;  ///< for each value
  size_t bytes = 0;
};

/// Sizes every value for `most` and reuses its space after its last reader. No task's writes overlap its reads. The
/// program's inputs and outputs keep their space throughout.
ScratchLayout plan_scratch(const Program& program, const std::vector<Task>& tasks, const Counts& most,
                           size_t alignment);

}  // namespace engine::kit
