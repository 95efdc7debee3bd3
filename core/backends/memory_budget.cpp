#include "core/backends/memory_budget.hpp"

#include <algorithm>
#include <mutex>

namespace engine::backends {
namespace {

constexpr uint64_t largest_margin = uint64_t{1} << 30;
constexpr const char* host_memory = "the host's memory";

std::mutex committed_mutex;

std::string memory_of(const OpenDevice& device) {
  if (device.device().kind == kit::DeviceKind::cpu) return host_memory;
  return "the memory of " + (device.device().pci_address.empty() ? device.id() : device.device().pci_address);
}

uint64_t less(uint64_t amount, uint64_t taken) {
  return amount == MemoryBudget::unlimited ? amount : amount - std::min(amount, taken);
}

// Free memory is a snapshot, and allocators round up.
uint64_t less_margin(uint64_t free) { return less(free, std::min(free / 16, largest_margin)); }

uint64_t free_on(const OpenDevice& device) {
  return device.device().total_bytes != 0 ? device.device().free_bytes : MemoryBudget::unlimited;
}

uint64_t limit_of(DeviceSet& devices, size_t side) {
  uint64_t general = MemoryBudget::unlimited;
  for (const MemoryLimit& limit : devices.request().memory_limits) {
    if (limit.device == devices[side].id()) return limit.bytes;
    if (limit.device.empty() && (side != DeviceSet::cpu_side || devices.gpus() == 0)) general = limit.bytes;
  }
  return general;
}

}  // namespace

// Never destroyed, since a model may be a static object too.
MemoryBudget::Charges& MemoryBudget::committed() {
  static auto* const charges = new Charges;
  return *charges;
}

uint64_t MemoryBudget::available(DeviceSet& devices, size_t side) const {
  const OpenDevice& device = devices[side];
  const auto find = [](const Charges& charges, const std::string& account) {
    const auto found = charges.find(account);
    return found == charges.end() ? Charge{} : found->second;
  };
  const std::lock_guard lock(committed_mutex);
  const Charge others = find(committed(), memory_of(device));
  // What is free now may or may not count what other models were given: they need not have touched it yet.
  const uint64_t free = free_on(device);
  const uint64_t before = others.free_before == unlimited ? free : others.free_before;
  const uint64_t physical = std::min(less_margin(free), less(less_margin(before), others.bytes));
  const uint64_t allowed = less(limit_of(devices, side), find(committed(), device.id()).bytes);
  return std::min(less(physical, find(charges_, memory_of(device)).bytes),
                  less(allowed, find(charges_, device.id()).bytes));
}

void MemoryBudget::charge(const OpenDevice& device, uint64_t bytes) {
  charges_[device.id()].bytes += bytes;
  Charge& memory = charges_[memory_of(device)];
  memory = {memory.bytes + bytes, free_on(device)};
  const kit::DeviceKind kind = device.device().kind;
  if (kind == kit::DeviceKind::integrated_gpu || kind == kit::DeviceKind::software)
    charges_[host_memory].bytes += bytes;
}

void MemoryBudget::commit() {
  const std::lock_guard lock(committed_mutex);
  for (const auto& [account, charge] : charges_) {
    Charge& total = committed()[account];
    total.bytes += charge.bytes;
    if (total.free_before == unlimited) total.free_before = charge.free_before;
  }
  is_committed_ = true;
}

void MemoryBudget::withdraw() {
  if (is_committed_) {
    const std::lock_guard lock(committed_mutex);
    for (const auto& [account, charge] : charges_) {
      Charge& total = committed()[account];
      total.bytes -= charge.bytes;
      if (total.bytes == 0) committed().erase(account);
    }
  }
  charges_.clear();
  is_committed_ = false;
}

}  // namespace engine::backends
