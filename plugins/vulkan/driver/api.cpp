#include "plugins/vulkan/driver/api.hpp"

#include <engine/kit/error.hpp>

namespace engine::vulkan {

std::string result_name(VkResult result) {
#define NAME(code) \
  if (result == (code)) return #code;
  NAME(VK_ERROR_OUT_OF_HOST_MEMORY)
  NAME(VK_ERROR_OUT_OF_DEVICE_MEMORY)
  NAME(VK_ERROR_INITIALIZATION_FAILED)
  NAME(VK_ERROR_DEVICE_LOST)
  NAME(VK_ERROR_MEMORY_MAP_FAILED)
  NAME(VK_ERROR_LAYER_NOT_PRESENT)
  NAME(VK_ERROR_EXTENSION_NOT_PRESENT)
  NAME(VK_ERROR_FEATURE_NOT_PRESENT)
  NAME(VK_ERROR_INCOMPATIBLE_DRIVER)
  NAME(VK_ERROR_TOO_MANY_OBJECTS)
  NAME(VK_ERROR_UNKNOWN)
#undef NAME
  return "Vulkan error " + std::to_string(result);
}

std::string version_text(uint32_t version) {
  return std::to_string(VK_API_VERSION_MAJOR(version)) + "." + std::to_string(VK_API_VERSION_MINOR(version)) + "." +
         std::to_string(VK_API_VERSION_PATCH(version));
}

void check(VkResult result, const std::string& doing) {
  if (result >= VK_SUCCESS) return;
  const std::string circumstance = " while " + doing + " (" + result_name(result) + ")";
  if (result == VK_ERROR_DEVICE_LOST) {
    throw kit::Error(ENGINE_REASON_DEVICE_LOST, "the GPU was lost" + circumstance,
                     "The driver reset it; the system log says why. If that was its watchdog, lower the option "
                     "submission_work. Otherwise update the driver, or try a lower tier.",
                     result);
  }
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    throw kit::Error(ENGINE_REASON_OUT_OF_MEMORY, "memory ran out" + circumstance,
                     "Use a smaller --context or model, or close other programs that use the GPU.", result);
  }
  throw kit::Error("driver_failed", "the Vulkan driver failed" + circumstance,
                   "Update the driver, or try a lower tier.", result);
}

}  // namespace engine::vulkan
