#pragma once

#include <memory>
#include <vector>

#include "core/backends/open_device.hpp"

namespace engine::backends {

/// The devices that one model may run on, each opened when it is first needed. Side 0 is the CPU, which takes what the
/// others cannot; the GPUs follow, in the order in which they are filled.
class DeviceSet {
 public:
  static constexpr size_t cpu_side = 0;
  static constexpr const char* cpu_id = "cpu:0";

  /// Opens every named device, or else the best one. Throws Fault::no_backend if it cannot. The survey outlives it.
  explicit DeviceSet(Survey& survey);

  const Request& request() const;
  size_t sides() const { return devices_.size(); }
  size_t gpus() const { return devices_.size() - 1; }

  /// Throws Fault::no_backend if it is the CPU and that cannot start.
  OpenDevice& operator[](size_t side);
  bool cpu_starts();
  bool is_open(size_t side) const { return devices_[side] != nullptr; }

  /// Adds the next discrete GPU of the ranking. Returns false if there is none, or if the devices were named.
  bool open_another_gpu();

  /// For each side, with null for a CPU that was never needed.
  std::vector<std::unique_ptr<OpenDevice>> release() && { return std::move(devices_); }

 private:
  void add(std::unique_ptr<OpenDevice> device, const Candidate& candidate);
  bool shares_a_page_size(const kit::Device& other) const;

  Survey& survey_;
  std::vector<std::unique_ptr<OpenDevice>> devices_;
  size_t next_candidate_ = 1;
};

}  // namespace engine::backends
