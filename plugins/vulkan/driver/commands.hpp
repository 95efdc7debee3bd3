#pragma once

#include "plugins/vulkan/driver/device.hpp"

namespace engine::vulkan {

/// Command buffers that run in order, each as a submission of its own. They can be run again once they have finished.
class Commands {
 public:
  explicit Commands(const Device& device);
  ~Commands();
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;

  /// Forgets what was recorded, and begins the first buffer.
  void restart();
  /// Ends a buffer and begins the next.
  void cut();
  void finish();
  VkCommandBuffer current() const { return buffers_[used_ - 1]; }

  /// Makes what one stage has written so far visible to a later one.
  void barrier(VkPipelineStageFlags from, VkPipelineStageFlags to) const;

  void submit();
  void wait(const std::string& doing);

 private:
  void begin();

  const Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> done_;
  std::vector<VkCommandBuffer> buffers_;
  size_t used_ = 0;
  bool running_ = false;
};

}  // namespace engine::vulkan
