#pragma once

#include "plugins/vulkan/driver/commands.hpp"
#include "plugins/vulkan/driver/pipelines.hpp"

namespace engine::vulkan {

struct Grid {
  uint64_t workgroups = 0;
  /// Of each, in multiply-adds. A weight or other number that is fetched for a single use counts as `fetch_work`.
  uint64_t work = 0;
  /// Whether it may run beside the dispatch before it: it touches nothing that that one, or those beside that, write,
  /// and writes nothing that they read.
  bool beside_last = false;
};

constexpr uint64_t fetch_work = 16;

using Timings = std::map<std::string, kit::Timing>;

/// The dispatches of one step. It cuts them to the device's limit on workgroups, and into submissions that are short
/// enough for a watchdog.
class Recording {
 public:
  Recording(const Device& device, Pipelines& pipelines, bool timed);

  void restart();

  /// `parameters` is the shader's block of push constants, without its last member.
  template <typename Parameters>
  void dispatch(const Kernel& kernel, const Parameters& parameters, const Grid& grid) {
    static_assert(sizeof(Parameters) <= push_constant_bytes);
    PushConstants words{};
    std::memcpy(words.data(), &parameters, sizeof(Parameters));
    dispatch_words(kernel, words, grid);
  }

  /// Puts the time from here to the next mark down to a task. Only for a timed recording.
  void mark(const kit::Timing& task);

  /// Ends with what makes the results visible to the host.
  void finish();

  void submit() { commands_.submit(); }
  void wait(Timings& timings);

 private:
  using PushConstants = std::array<uint32_t, push_constant_bytes / 4>;

  void dispatch_words(const Kernel& kernel, PushConstants& words, const Grid& grid);

  const Device& device_;
  Pipelines& pipelines_;
  Owned<VkQueryPool> stamps_;
  std::vector<kit::Timing> marks_;
  uint64_t work_ = 0;  ///< in the current submission
  Commands commands_;
};

}  // namespace engine::vulkan
