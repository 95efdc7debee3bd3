#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/backends/memory_budget.hpp"
#include "core/backends/placement.hpp"
#include "core/runtime/capacity.hpp"

namespace engine {

/// What a model takes of one device, by the plugin's own plan.
struct DeviceUse {
  std::string device;  ///< its id
  uint32_t layers = 0;
  uint32_t expert_layers = 0;  ///< the layers, its own or not, whose experts it has
  uint64_t weight_bytes = 0;
  uint64_t cache_bytes = 0;
  uint64_t working_bytes = 0;

  uint64_t bytes() const { return weight_bytes + cache_bytes + working_bytes; }
};

/// Decides where a model runs and how much state it gets, before anything is loaded.
class Fit {
 public:
  /// Reserves a working context, fills the GPUs with weights, and moves to the CPU only what they cannot hold: lookup
  /// tables, then experts, then whole layers. `least_context` raises the working context. Throws bad_input, with the
  /// figures, if the model does not fit. The model and the devices outlive it.
  Fit(const LanguageModel& model, backends::DeviceSet& devices, const Workload& workload, uint32_t least_context = 0);

  /// Gives the state a share of what remains on the model's devices: one part in `sharers`.
  void grow(uint32_t sharers = 1);

  const Capacity& capacity() const { return capacity_; }
  const backends::Placement& placement() const { return placement_; }
  /// For each device in use: the GPUs in their order, then the CPU.
  const std::vector<DeviceUse>& uses() const { return uses_; }
  /// The first side that was given layers.
  size_t main_side() const { return sides_of(placement_).front(); }
  /// "cuda:0 takes 20 of 32 layers: 3.1 GiB of weights, ..."
  std::string describe(const DeviceUse& use) const;

  /// Why the CPU was given more than was asked; empty if it was not.
  const std::string& shortage() const { return shortage_; }

  /// What it has taken of the process's budget.
  backends::MemoryBudget release() && { return std::move(budget_); }

 private:
  struct Estimate {
    Capacity capacity;
    std::vector<DeviceUse> uses;
    std::vector<uint64_t> available;  // for each of those
    bool fits = true;
  };

  void check_overrides();
  std::vector<size_t> sides_of(const backends::Placement& placement) const;
  // Of the GPUs in their order and then the CPU, as far as `last_side`.
  Estimate estimate(const backends::Placement& placement, const Room& room,
                    size_t last_side = backends::DeviceSet::cpu_side);
  bool gpus_hold(const backends::Split& split, const Room& room);
  backends::Split fill_gpus(backends::Split split, const Room& room);
  backends::Split in_proportion(backends::Split split);
  backends::Split as_requested(backends::Split split) const;
  std::optional<backends::Split> keep_layers_on_gpus(const backends::Split& split, const Room& room);
  backends::Split choose_split(const Room& room);
  backends::Split spill_to_cpu(backends::Split split, const Room& room);
  Estimate try_room(const Room& room);
  [[noreturn]] void refuse(const Estimate& estimate, uint32_t fitting_context) const;
  void settle(Estimate estimate);

  const LanguageModel& model_;
  backends::DeviceSet& devices_;
  Workload workload_;
  backends::Placer placer_;
  backends::MemoryBudget budget_;

  Room room_;
  std::string shortage_;
  backends::Placement placement_;
  Capacity capacity_;
  std::vector<DeviceUse> uses_;
};

/// Allows the paged caches this element: "f32", "f16" or "q8".
void set_cache_element(kit::Model& graph, const std::string& element);

}  // namespace engine
