#include "plugins/vulkan/driver/memory.hpp"

#include <algorithm>

namespace engine::vulkan {
namespace {

// Drivers list their types best first. The host also reads its memory, which is slow unless that is cached.
uint32_t memory_type(const Card& card, uint32_t allowed, Place place) {
  constexpr VkMemoryPropertyFlags mapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  using Choices = std::array<VkMemoryPropertyFlags, 2>;
  for (const auto flags : place == Place::host ? Choices{mapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, mapped}
                                               : Choices{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}) {
    for (uint32_t i = 0; i < card.memory.memoryTypeCount; ++i) {
      if ((allowed >> i & 1U) != 0 && (card.memory.memoryTypes[i].propertyFlags & flags) == flags) return i;
    }
  }
  throw kit::Error("driver_failed", card.report.name + " has no memory for storage buffers", "Update the driver.");
}

}  // namespace

std::string mebibytes(uint64_t bytes) { return std::to_string(divide_up(bytes, 1 << 20)) + " MiB"; }

Buffer::Buffer(const Device& device, uint64_t bytes, Place place, const std::string& purpose) : bytes_(bytes) {
  if (bytes > device.target().largest_buffer) {
    throw kit::Error(ENGINE_REASON_OUT_OF_MEMORY,
                     purpose + " would take " + mebibytes(bytes) + " in one piece, and " + device.card().report.name +
                         " allows " + mebibytes(device.target().largest_buffer),
                     "Use a smaller --context, or fewer sequences.");
  }
  const DeviceCalls& calls = device.calls();
  const std::string doing = "allocating " + mebibytes(bytes) + " for " + purpose;
  buffer_ = device.make(calls.vkCreateBuffer, calls.vkDestroyBuffer,
                        {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                         .size = std::max(bytes, Arena::alignment),
                         .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                  VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT},
                        doing);
  VkMemoryRequirements needs;
  calls.vkGetBufferMemoryRequirements(device.handle(), handle(), &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  memory_ = device.make(calls.vkAllocateMemory, calls.vkFreeMemory,
                        {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                         memory_type(device.card(), needs.memoryTypeBits, place)},
                        doing);
  check(calls.vkBindBufferMemory(device.handle(), handle(), memory_.get(), 0), doing);
  const VkBufferDeviceAddressInfo info{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, handle()};
  address_ = calls.vkGetBufferDeviceAddress(device.handle(), &info);
  if (place == Place::device) return;
  void* data = nullptr;
  check(calls.vkMapMemory(device.handle(), memory_.get(), 0, VK_WHOLE_SIZE, 0, &data), doing);
  data_ = static_cast<std::byte*>(data);
}

// Buffers of moderate size are easier for a driver to place.
Heap::Extent Heap::take(uint64_t bytes) {
  const uint64_t full = std::min(largest_buffer_, uint64_t{1} << 30);
  if (arenas_.empty() || arenas_.back().bytes() + round_up(bytes, Arena::alignment) > full) arenas_.emplace_back();
  return {arenas_.size() - 1, arenas_.back().take(bytes)};
}

uint64_t Heap::bytes() const {
  uint64_t total = 0;
  for (const Arena& arena : arenas_) total += arena.bytes();
  return total;
}

void Heap::allocate(const Device& device, const std::string& purpose) {
  for (const Arena& arena : arenas_) buffers_.emplace_back(device, arena.bytes(), Place::device, purpose);
}

}  // namespace engine::vulkan
