#pragma once

#include <engine/kit/plugin.hpp>

#include "platform/names.hpp"
#include "plugins/vulkan/driver/target.hpp"

namespace engine::vulkan {

struct Settings {
  std::optional<Tier> highest_tier;
  std::string loader = platform::is_windows ? "vulkan-1.dll" : "libvulkan.so.1";
  std::string root;  ///< goes in front of every path of the system
  std::optional<uint64_t> submission_work;
};

std::vector<kit::OptionDescription> describe_options();

/// Throws `invalid_option`.
Settings read_settings(const kit::Options& options);

}  // namespace engine::vulkan
