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

const Vendor* find_vendor(uint32_t id) {
  static const std::array<Vendor, 3> vendors{
      {{0x10de,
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

}  // namespace

Machine read_machine(const std::string& root) {
  constexpr uint32_t display_class = 0x03;
  Machine machine;
  for (const fs::path& device : entries_of(root + "/sys/bus/pci/devices")) {
    if (read_hexadecimal(device / "class") >> 16 != display_class) continue;
    if (const Vendor* vendor = find_vendor(read_hexadecimal(device / "vendor"))) {
      machine.cards.push_back({vendor, device.filename().string()});
    }
  }
  std::vector<fs::path> nodes = entries_of(root + "/dev/dri");
  std::erase_if(nodes, [](const fs::path& node) { return !node.filename().string().starts_with("renderD"); });
  nodes.emplace_back(root + "/dev/nvidiactl");
  for (const fs::path& node : nodes) {
    if (access(node.c_str(), F_OK) != 0) continue;
    machine.has_nodes = true;
    if (access(node.c_str(), R_OK | W_OK) != 0) {
      machine.denied_nodes.push_back({node.string().substr(root.size()), group_of(node)});
    }
  }
  return machine;
}

}  // namespace engine::vulkan
