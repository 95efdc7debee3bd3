#pragma once

#include "plugins/vulkan/discovery/settings.hpp"
#include "plugins/vulkan/driver/device.hpp"

namespace engine::vulkan {

void list_devices(const kit::Host& host, const kit::Options& options, kit::Findings& findings);

/// Opens the device that `list_devices` reports at that index, or throws its problem.
std::unique_ptr<Device> start_device(const kit::Host& host, const Settings& settings, uint32_t index);

}  // namespace engine::vulkan
