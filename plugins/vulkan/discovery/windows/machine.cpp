#include "plugins/vulkan/discovery/machine.hpp"

#include <algorithm>
#include <array>

#include "platform/windows/display_adapters.hpp"

namespace engine::vulkan {

Machine read_machine(const std::string& /*root*/) {
  static const std::array<Vendor, 3> vendors{
      {{nvidia_id, "NVIDIA", {"nv-vk"}, "Install the driver from nvidia.com/drivers."},
       {0x1002, "AMD", {"amd"}, "Install the driver from amd.com/support."},
       {0x8086, "Intel", {"igvk"}, "Install the graphics driver from intel.com."}}};
  Machine machine;
  for (const platform::DisplayAdapter& adapter : platform::display_adapters()) {
    const auto* vendor = std::ranges::find(vendors, adapter.vendor, &Vendor::id);
    if (vendor != vendors.end()) machine.cards.push_back({vendor, adapter.pci_address});
  }
  return machine;
}

}  // namespace engine::vulkan
