#pragma once

#include <algorithm>
#include <engine/kit/plugin.hpp>

namespace engine::kit::abi {

/// It points into the device, whose capabilities and problem the caller has converted.
inline EngineDevice view_of(const Device& device, const EngineArray& capabilities, const EngineError* problem) {
  EngineDevice view = {sizeof(EngineDevice), static_cast<int32_t>(device.kind), device.name.c_str()};
  view.pci_address = device.pci_address.empty() ? nullptr : device.pci_address.c_str();
  std::copy(device.uuid.begin(), device.uuid.end(), view.uuid);
  view.total_bytes = device.total_bytes;
  view.free_bytes = device.free_bytes;
  view.priority = device.priority;
  view.flags = device.hidden ? ENGINE_DEVICE_FLAG_HIDDEN : 0;
  view.page_sizes = device.page_sizes;
  view.step_tokens = device.step_tokens;
  view.capabilities = capabilities;
  view.problem = problem;
  return view;
}

}  // namespace engine::kit::abi
