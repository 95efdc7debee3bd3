#include "plugins/vulkan/discovery/machine.hpp"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace engine::vulkan {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t nvidia_id = 0x10de;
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

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != fs::directory_iterator(); each.increment(error)) {
    entries.push_back(each->path());
  }
  std::ranges::sort(entries);
  return entries;
}

uint32_t read_hexadecimal(const fs::path& path) {
  uint32_t number = 0;
  std::ifstream(path) >> std::hex >> number;
  return number;
}

std::string group_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "render";
  std::array<char, 16384> text{};
  group entry{};
  group* found = nullptr;
  getgrgid_r(status.st_gid, &entry, text.data(), text.size(), &found);
  return found != nullptr ? found->gr_name : std::to_string(status.st_gid);
}

// The paths in /dev of the render nodes that a folder names.
std::vector<std::string> render_nodes_in(const fs::path& folder) {
  std::vector<std::string> nodes;
  for (const fs::path& entry : entries_of(folder)) {
    const std::string name = entry.filename().string();
    if (name.starts_with("renderD")) nodes.push_back("/dev/dri/" + name);
  }
  return nodes;
}

bool is_present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::optional<DeniedNode> first_denied(const std::string& root, const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) {
    const std::string path = root + node;
    if (is_present(path) && access(path.c_str(), R_OK | W_OK) != 0) return DeniedNode{node, group_of(path)};
  }
  return std::nullopt;
}

}  // namespace

Machine read_machine(const std::string& root) {
  constexpr uint32_t display_class = 0x03;
  Machine machine;
  for (const fs::path& device : entries_of(root + "/sys/bus/pci/devices")) {
    if (read_hexadecimal(device / "class") >> 16 != display_class) continue;
    const Vendor* vendor = find_vendor(read_hexadecimal(device / "vendor"));
    if (vendor == nullptr) continue;
    std::vector<std::string> nodes = render_nodes_in(device / "drm");
    if (vendor->id == nvidia_id) nodes.insert(nodes.begin(), nvidia_node);
    machine.cards.push_back({vendor, device.filename().string(), first_denied(root, nodes)});
  }
  std::vector<std::string> nodes = render_nodes_in(root + "/dev/dri");
  nodes.emplace_back(nvidia_node);
  machine.has_nodes = std::ranges::any_of(nodes, [&](const std::string& node) { return is_present(root + node); });
  machine.denied_node = first_denied(root, nodes);
  return machine;
}

}  // namespace engine::vulkan
