// Owners of the driver's handles. The context must be current when one is made or destroyed.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "plugins/cuda/driver/driver_api.hpp"

namespace engine::cuda {

template <typename Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, Result (*destroy)(Handle)) : handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_) destroy_(handle_);
  }

  Handle get() const { return handle_; }

 private:
  Handle handle_{};
  Result (*destroy_)(Handle) = nullptr;
};

using DeviceMemory = Owned<Address>;
using Stream = Owned<StreamHandle>;
using Event = Owned<EventHandle>;
using Graph = Owned<GraphExecHandle>;
using Module = Owned<ModuleHandle>;

/// `purpose` completes "allocating N MiB for ...".
DeviceMemory allocate(const Driver& driver, size_t bytes, const char* purpose);
Stream make_stream(const Driver& driver);
Event make_event(const Driver& driver);

/// What `enqueue` puts on the stream, as a graph to launch later.
Graph capture(const Driver& driver, StreamHandle stream, const std::function<void()>& enqueue);

/// Page-locked host memory that the device can reach.
class HostMemory {
 public:
  /// Growing loses the contents.
  std::byte* at_least(const Driver& driver, size_t bytes);
  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  Address device_address(const Driver& driver) const;

 private:
  Owned<void*> memory_;
  size_t bytes_ = 0;
};

/// Hands out offsets in one allocation.
class Arena {
 public:
  static constexpr size_t alignment = 256;

  size_t take(size_t bytes) { return std::exchange(bytes_, bytes_ + (bytes + alignment - 1) / alignment * alignment); }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace engine::cuda
