#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "core/runtime/scheduler.hpp"

namespace engine {

/// A prefill computes one prompt of `tokens` tokens. A decode takes `tokens` greedy steps, end tokens or not, in each
/// of `batch` different sequences that already hold `depth` tokens.
struct SpeedTest {
  enum class Kind { prefill, decode };

  Kind kind = Kind::prefill;
  uint32_t tokens = 0;
  uint32_t depth = 0;
  uint32_t batch = 1;
};

/// Over the repeats, for all sequences together.
struct Speed {
  double median = 0;  ///< tokens a second, like the next two
  double slowest = 0;
  double fastest = 0;
  double steps_per_second = 0;  ///< at the median
};

/// The least that runs all of these tests without one sequence waiting for another.
Workload workload_for(std::span<const SpeedTest> tests);

/// Runs the test once to warm up and then `repeats` times, on a scheduler that has nothing else to do.
Speed measure_speed(Scheduler& scheduler, const SpeedTest& test, uint32_t repeats,
                    const std::function<void()>& after_warm_up = {});

}  // namespace engine
