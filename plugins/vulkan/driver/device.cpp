#include "plugins/vulkan/driver/device.hpp"

namespace engine::vulkan {
namespace {

// Only what the tier needs is enabled, so that the validation layers catch a shader that uses more.
VkDevice create_device(const Instance& instance, const Card& card) {
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = card.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  std::vector<const char*> extensions;
  const auto enable = [&](auto& features, const char* extension) {
    chain(info, features);
    if (card.extensions.contains(extension)) extensions.push_back(extension);
  };

  VkPhysicalDeviceVulkan12Features core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  core.bufferDeviceAddress = VK_TRUE;
  chain(info, core);
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
                                                    nullptr, card.sets_subgroup_size, card.full_subgroups};
  if (card.sets_subgroup_size || card.full_subgroups) enable(sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, nullptr, VK_TRUE};
  if (card.target.tier >= Tier::integer_dot) enable(dots, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
#ifdef ENGINE_COOPERATIVE_MATRIX
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, nullptr, VK_TRUE};
  if (card.target.tier >= Tier::cooperative_matrix) {
    enable(matrices, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    core.shaderFloat16 = core.vulkanMemoryModel = core.vulkanMemoryModelDeviceScope = VK_TRUE;
  }
#endif
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();

  VkDevice device = VK_NULL_HANDLE;
  check(instance.calls().vkCreateDevice(card.handle, &info, nullptr, &device), "opening " + card.report.name);
  return device;
}

}  // namespace

Device::Device(std::unique_ptr<Instance> instance, Card card)
    : instance_(std::move(instance)), card_(std::move(card)), device_(create_device(*instance_, card_)) {
#define FIND(name) calls_.name = reinterpret_cast<PFN_##name>(instance_->calls().vkGetDeviceProcAddr(device_, #name));
  ENGINE_VULKAN_DEVICE_CALLS(FIND)
#undef FIND
  calls_.vkGetDeviceQueue(device_, card_.queue_family, 0, &queue_);
}

Device::~Device() { calls_.vkDestroyDevice(device_, nullptr); }

void Device::submit(VkCommandBuffer commands, VkFence fence) const {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_mutex_);
  check(calls_.vkQueueSubmit(queue_, 1, &info, fence), "submitting work to " + card_.report.name);
}

void Device::drain() const noexcept {
  const std::lock_guard lock(queue_mutex_);
  calls_.vkQueueWaitIdle(queue_);
}

}  // namespace engine::vulkan
