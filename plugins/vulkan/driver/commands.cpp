#include "plugins/vulkan/driver/commands.hpp"

namespace engine::vulkan {
namespace {

constexpr const char* recording = "recording commands";

}  // namespace

Commands::Commands(const Device& device) : device_(device) {
  const DeviceCalls& calls = device.calls();
  pool_ = device.make(calls.vkCreateCommandPool, calls.vkDestroyCommandPool,
                      {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0, device.card().queue_family}, recording);
  done_ = device.make(calls.vkCreateFence, calls.vkDestroyFence, {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, recording);
}

Commands::~Commands() {
  if (running_) device_.drain();
}

void Commands::restart() {
  check(device_.calls().vkResetCommandPool(device_.handle(), pool_.get(), 0), recording);
  used_ = 0;
  begin();
}

void Commands::begin() {
  if (used_ == buffers_.size()) {
    const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                           VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer buffer = VK_NULL_HANDLE;
    check(device_.calls().vkAllocateCommandBuffers(device_.handle(), &info, &buffer), recording);
    buffers_.push_back(buffer);
  }
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(device_.calls().vkBeginCommandBuffer(buffers_[used_++], &info), recording);
}

void Commands::cut() {
  finish();
  begin();
}

void Commands::finish() { check(device_.calls().vkEndCommandBuffer(current()), recording); }

void Commands::barrier(VkPipelineStageFlags from, VkPipelineStageFlags to) const {
  const VkMemoryBarrier barrier{
      VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
      from == VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : VK_ACCESS_SHADER_WRITE_BIT,
      to == VK_PIPELINE_STAGE_HOST_BIT ? VkAccessFlags{VK_ACCESS_HOST_READ_BIT}
                                       : VkAccessFlags{VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT}};
  device_.calls().vkCmdPipelineBarrier(current(), from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Commands::submit() {
  VkFence fence = done_.get();
  check(device_.calls().vkResetFences(device_.handle(), 1, &fence), "submitting work");
  running_ = true;
  for (size_t i = 0; i < used_; ++i) device_.submit(buffers_[i], i + 1 == used_ ? fence : VK_NULL_HANDLE);
}

void Commands::wait(const std::string& doing) {
  VkFence fence = done_.get();
  check(device_.calls().vkWaitForFences(device_.handle(), 1, &fence, VK_TRUE, UINT64_MAX), doing);
  running_ = false;
}

}  // namespace engine::vulkan
