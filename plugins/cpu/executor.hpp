#pragma once

#include <deque>
#include <engine/kit/backend.hpp>
#include <engine/kit/timing.hpp>
#include <map>
#include <vector>

#include "frame.hpp"
#include "head_input.hpp"
#include "kv_cache.hpp"
#include "recurrent.hpp"

namespace engine::cpu {

/// The powers of two that a page may hold: whole strips on every tier, and no more than a slab.
constexpr uint32_t page_sizes = 32 | 64 | 128;

/// A model on the CPU. A step runs inside `wait`, whose caller is one of the pool's threads.
class Executor : public kit::Executor {
 public:
  /// Only lays the model out.
  Executor(kit::Model model, const kit::Limits& limits, const Kernels& kernels, unsigned threads);

  kit::Plan plan() const;
  void load(kit::Weights& weights, const kit::Host& host);

  void reserve_state(const kit::StateSize& size) override;
  void submit(const kit::Step& step) override { queue_.push_back(step); }
  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override;

  bool start_timing() override {
    timer_.start();
    return true;
  }
  std::vector<kit::Timing> stop_timing() override { return timer_.stop(); }

 private:
  struct Schedule {
    std::vector<kit::Task> tasks;
    kit::ScratchLayout layout;
  };

  void add_schedule(const kit::Program& program, const kit::Limits& limits);
  size_t scratch_bytes() const {
    return value_bytes_ + workspace_size_.shared + threads_ * workspace_size_.each_thread;
  }
  void copy(const kit::Copy& copy) const;
  void run(const kit::Task& task, const Frame& frame);

  kit::Model model_;
  const Kernels& kernels_;
  unsigned threads_;
  Constants constants_;
  std::vector<Schedule> schedules_;
  std::map<uint32_t, KvCache> paged_caches_;  ///< both by the model's index
  std::map<uint32_t, SlotCache> slot_caches_;
  size_t value_bytes_ = 0;
  WorkspaceSize workspace_size_;

  std::optional<ThreadPool> pool_;
  Memory scratch_;  ///< the values, then the workspace
  std::vector<Memory> cache_memory_;
  RotationTables rotations_;
  std::deque<kit::Step> queue_;
  kit::TaskTimer timer_;
};

}  // namespace engine::cpu
