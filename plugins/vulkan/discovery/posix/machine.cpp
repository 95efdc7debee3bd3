#include "plugins/vulkan/discovery/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "platform/folders.hpp"
#include "platform/posix/system_files.hpp"

namespace engine::vulkan {
namespace {

constexpr const char* nvidia_node = "/dev/nvidiactl";

const Vendor* find_vendor(uint32_t id) {
  static const std::array<Vendor, 3> vendors{
      {{nvidia_id,
        "NVIDIA",
        {"nvidia"},
        "Install NVIDIA's driver with its graphics libraries. In a container, add graphics to "
        "NVIDIA_DRIVER_CAPABILITIES and install libegl1 and libxext6."},
       {0x1002, "AMD", {"radeon", "amd"}, "Install mesa-vulkan-drivers. In a container, also pass in /dev/dri."},
       {0x8086, "Intel", {"intel"}, "Install mesa-vulkan-drivers. In a container, also pass in /dev/dri."}}};
  const auto* found = std::ranges::find(vendors, id, &Vendor::id);
  return found == vendors.end() ? nullptr : found;
}

uint32_t read_hexadecimal(const std::string& path) {
  return std::strtoul(platform::first_line(path).c_str(), nullptr, 16);
}

// The paths in /dev of the render nodes that a folder names.
std::vector<std::string> render_nodes_in(const std::string& folder) {
  std::vector<std::string> nodes = platform::names_in(folder, "renderD");
  for (std::string& node : nodes) node.insert(0, "/dev/dri/");
  return nodes;
}

std::optional<DeniedNode> first_denied(const std::string& root, const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) {
    const std::string path = root + node;
    if (platform::exists(path) && access(path.c_str(), R_OK | W_OK) != 0)
      return DeniedNode{node, platform::group_of(path)};
  }
  return std::nullopt;
}

}  // namespace

Machine read_machine(const std::string& root) {
  constexpr uint32_t display_class = 0x03;
  Machine machine;
  const std::string bus = root + "/sys/bus/pci/devices/";
  for (const std::string& address : platform::names_in(bus)) {
    const std::string device = bus + address;
    if (read_hexadecimal(device + "/class") >> 16 != display_class) continue;
    const Vendor* vendor = find_vendor(read_hexadecimal(device + "/vendor"));
    if (vendor == nullptr) continue;
    std::vector<std::string> nodes = render_nodes_in(device + "/drm");
    if (vendor->id == nvidia_id) nodes.insert(nodes.begin(), nvidia_node);
    machine.cards.push_back({vendor, address, first_denied(root, nodes)});
  }
  std::vector<std::string> nodes = render_nodes_in(root + "/dev/dri");
  nodes.emplace_back(nvidia_node);
  machine.has_nodes =
      std::ranges::any_of(nodes, [&](const std::string& node) { return platform::exists(root + node); });
  machine.denied_node = first_denied(root, nodes);
  return machine;
}

}  // namespace engine::vulkan
