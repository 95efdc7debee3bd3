#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>

#include "core/backends/device_set.hpp"

namespace engine::backends {

/// What one model takes of each device's memory. The models of a process share a budget: while it lives, what it has
/// committed is not available to the others.
class MemoryBudget {
 public:
  static constexpr uint64_t unlimited = std::numeric_limits<uint64_t>::max();

  MemoryBudget() = default;
  MemoryBudget(MemoryBudget&&) noexcept = default;
  ~MemoryBudget() { withdraw(); }

  /// The device's free memory less a margin, within its limit, and less all that is charged to it. `unlimited` if it
  /// reports no memory and has no limit.
  uint64_t available(DeviceSet& devices, size_t side) const;
  /// Also counts for other views of the same card, and for the CPU if the device uses its memory.
  void charge(const OpenDevice& device, uint64_t bytes);

  /// Makes the charges known to the other models, or takes them back and forgets them.
  void commit();
  void withdraw();

 private:
  struct Charge {
    uint64_t bytes = 0;
    uint64_t free_before = unlimited;  // when the first of them was made
  };
  using Charges = std::map<std::string, Charge>;

  static Charges& committed();

  Charges charges_;
  bool is_committed_ = false;
};

}  // namespace engine::backends
