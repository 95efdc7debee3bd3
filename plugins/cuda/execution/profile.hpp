#pragma once

#include "plugins/cuda/execution/blueprint.hpp"

namespace engine::cuda {

/// The time from the end of one task to the end of the next, added up on the device by kernels/stamp.cu. Sampling
/// counts as one more task at the end of each program.
class Profile {
 public:
  Profile(const Driver& driver, StreamHandle stream, const Blueprint& blueprint);

  void stamp_start(const Frame& frame) const;
  void stamp_end(const Frame& frame, uint32_t program, size_t task) const;

  /// Once for each step, whether it is enqueued anew or replayed.
  void count(const kit::Step& step);

  std::vector<kit::Timing> finish(const Driver& driver, StreamHandle stream);

 private:
  const Blueprint& blueprint_;
  std::vector<size_t> first_timings_;  // for each program
  std::vector<kit::Timing> timings_;
  DeviceMemory nanoseconds_;  // a total for each timing, and then the last stamp
};

}  // namespace engine::cuda
