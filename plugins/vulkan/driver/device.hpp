#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "plugins/vulkan/driver/card.hpp"

namespace engine::vulkan {

using Address = uint64_t;

/// Destroys a child of the device.
template <typename Handle>
struct Destroyer {
  VkDevice device = VK_NULL_HANDLE;
  void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*) = nullptr;

  void operator()(Handle handle) const { destroy(device, handle, nullptr); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle>>;

/// A logical device with one queue. Thread-safe.
class Device {
 public:
  Device(std::unique_ptr<Instance> instance, Card card);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  VkDevice handle() const { return device_; }
  const DeviceCalls& calls() const { return calls_; }
  const Card& card() const { return card_; }
  const Target& target() const { return card_.target; }

  template <typename Handle, typename Info>
  Owned<Handle> make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                     void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                     const std::type_identity_t<Info>& info, const std::string& doing) const {
    Handle made = VK_NULL_HANDLE;
    check(create(device_, &info, nullptr, &made), doing);
    return {made, {device_, destroy}};
  }

  /// The fence may be null.
  void submit(VkCommandBuffer commands, VkFence fence) const;

  /// Waits for all that was submitted, or until the device is lost.
  void drain() const noexcept;

 private:
  std::unique_ptr<Instance> instance_;
  Card card_;
  VkDevice device_ = VK_NULL_HANDLE;
  DeviceCalls calls_;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
};

}  // namespace engine::vulkan
