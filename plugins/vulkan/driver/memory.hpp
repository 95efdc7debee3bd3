#pragma once

#include <cstddef>
#include <utility>

#include "plugins/vulkan/driver/device.hpp"

namespace engine::vulkan {

enum class Place { device, host };

/// A buffer with an allocation of its own. Shaders reach it by address, in either place.
class Buffer {
 public:
  Buffer() = default;
  /// `purpose` completes "allocating 12 MiB for ...".
  Buffer(const Device& device, uint64_t bytes, Place place, const std::string& purpose);

  VkBuffer handle() const { return buffer_.get(); }
  Address address() const { return address_; }
  uint64_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }  ///< null on the device

 private:
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  Address address_ = 0;
  uint64_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

/// Hands out offsets within one buffer.
class Arena {
 public:
  static constexpr uint64_t alignment = 256;

  uint64_t take(uint64_t bytes) { return std::exchange(end_, end_ + round_up(bytes, alignment)); }
  uint64_t bytes() const { return end_; }

 private:
  uint64_t end_ = 0;
};

/// Lays extents out in as many buffers as the device's limit on one allocation calls for. None straddles two.
class Heap {
 public:
  struct Extent {
    size_t buffer = 0;
    uint64_t offset = 0;
  };

  explicit Heap(const Target& target) : largest_buffer_(target.largest_buffer) {}

  Extent take(uint64_t bytes);
  uint64_t bytes() const;
  void allocate(const Device& device, const std::string& purpose);

  const Buffer& buffer(const Extent& extent) const { return buffers_[extent.buffer]; }
  Address address(const Extent& extent) const { return buffer(extent).address() + extent.offset; }

 private:
  uint64_t largest_buffer_;
  std::vector<Arena> arenas_;
  std::vector<Buffer> buffers_;
};

std::string mebibytes(uint64_t bytes);

}  // namespace engine::vulkan
