#pragma once

#include <optional>
#include <set>

#include "plugins/vulkan/driver/instance.hpp"
#include "plugins/vulkan/driver/target.hpp"

namespace engine::vulkan {

/// A physical device as its driver describes it.
struct Card {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  kit::Device report;  ///< with a problem if it cannot be used, and then the rest may be blank
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  VkDriverId driver{};
  std::set<std::string> extensions;
  uint32_t queue_family = 0;
  bool has_timestamps = false;
  bool full_subgroups = false;      ///< can be demanded of a pipeline
  bool sets_subgroup_size = false;  ///< likewise
  Target target;
};

/// Chooses the best tier up to `highest`. Without one, it also avoids a tier that the driver is known to run badly.
Card read_card(const Instance& instance, VkPhysicalDevice handle, std::optional<Tier> highest);

}  // namespace engine::vulkan
