// The Vulkan calls that this plugin makes, all found at run time.
#pragma once

#include <vulkan/vulkan_core.h>

#include <string>
#include <vector>

#define ENGINE_VULKAN_INSTANCE_CALLS(X)       \
  X(vkDestroyInstance)                        \
  X(vkEnumeratePhysicalDevices)               \
  X(vkEnumerateDeviceExtensionProperties)     \
  X(vkGetPhysicalDeviceProperties)            \
  X(vkGetPhysicalDeviceProperties2)           \
  X(vkGetPhysicalDeviceFeatures2)             \
  X(vkGetPhysicalDeviceMemoryProperties2)     \
  X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkCreateDevice)                           \
  X(vkGetDeviceProcAddr)

#define ENGINE_VULKAN_DEVICE_CALLS(X) \
  X(vkDestroyDevice)                  \
  X(vkGetDeviceQueue)                 \
  X(vkQueueSubmit)                    \
  X(vkQueueWaitIdle)                  \
  X(vkCreateBuffer)                   \
  X(vkDestroyBuffer)                  \
  X(vkGetBufferMemoryRequirements)    \
  X(vkGetBufferDeviceAddress)         \
  X(vkAllocateMemory)                 \
  X(vkFreeMemory)                     \
  X(vkBindBufferMemory)               \
  X(vkMapMemory)                      \
  X(vkCreateFence)                    \
  X(vkDestroyFence)                   \
  X(vkResetFences)                    \
  X(vkWaitForFences)                  \
  X(vkCreateCommandPool)              \
  X(vkDestroyCommandPool)             \
  X(vkResetCommandPool)               \
  X(vkAllocateCommandBuffers)         \
  X(vkBeginCommandBuffer)             \
  X(vkEndCommandBuffer)               \
  X(vkCreateShaderModule)             \
  X(vkDestroyShaderModule)            \
  X(vkCreatePipelineLayout)           \
  X(vkDestroyPipelineLayout)          \
  X(vkCreatePipelineCache)            \
  X(vkDestroyPipelineCache)           \
  X(vkGetPipelineCacheData)           \
  X(vkCreateComputePipelines)         \
  X(vkDestroyPipeline)                \
  X(vkCreateQueryPool)                \
  X(vkDestroyQueryPool)               \
  X(vkGetQueryPoolResults)            \
  X(vkCmdBindPipeline)                \
  X(vkCmdPushConstants)               \
  X(vkCmdDispatch)                    \
  X(vkCmdPipelineBarrier)             \
  X(vkCmdCopyBuffer)                  \
  X(vkCmdFillBuffer)                  \
  X(vkCmdResetQueryPool)              \
  X(vkCmdWriteTimestamp)

#define ENGINE_VULKAN_DECLARE_CALL(name) PFN_##name name = nullptr;

namespace engine::vulkan {

struct InstanceCalls {
  ENGINE_VULKAN_INSTANCE_CALLS(ENGINE_VULKAN_DECLARE_CALL)
};

struct DeviceCalls {
  ENGINE_VULKAN_DEVICE_CALLS(ENGINE_VULKAN_DECLARE_CALL)
};

/// "VK_ERROR_DEVICE_LOST"
std::string result_name(VkResult result);

/// "1.3.239"
std::string version_text(uint32_t version);

/// Throws a kit::Error for a failure. `doing` completes "while ...".
void check(VkResult result, const std::string& doing);

/// Runs a call of the form (count, elements) twice, as Vulkan wants, with each element starting as `blank`.
template <typename Element, typename Call>
std::vector<Element> enumerate(const Call& call, const Element& blank = {}) {
  uint32_t count = 0;
  call(&count, static_cast<Element*>(nullptr));
  std::vector<Element> elements(count, blank);
  if (count > 0) call(&count, elements.data());
  elements.resize(count);
  return elements;
}

/// Puts a struct at the front of another's pNext chain.
template <typename Head, typename Link>
void chain(Head& head, Link& link) {
  link.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
  head.pNext = &link;
}

}  // namespace engine::vulkan
