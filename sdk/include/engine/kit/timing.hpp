#pragma once

#include <chrono>
#include <engine/kit/backend.hpp>
#include <engine/kit/fusion.hpp>
#include <vector>

namespace engine::kit {

/// The timing extension for an executor that runs its tasks on the host, one after another.
class TaskTimer {
 public:
  void start();
  std::vector<Timing> stop();

  /// Calls `run` with each of a step's tasks, and times them once started. A program's tasks must not change.
  template <typename Run>
  void run(const Model& model, const Step& step, const std::vector<Task>& tasks, const Run& run) {
    for (size_t index = 0; index < tasks.size(); ++index) {
      const Clock::time_point begin = started_ ? Clock::now() : Clock::time_point();
      run(tasks[index]);
      if (started_) add(model, step, tasks, index, Clock::now() - begin);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void add(const Model& model, const Step& step, const std::vector<Task>& tasks, size_t index, Clock::duration time);

  bool started_ = false;
  std::vector<std::vector<Timing>> timings_;  ///< for each program and task
};

}  // namespace engine::kit
