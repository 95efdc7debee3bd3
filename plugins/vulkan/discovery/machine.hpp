// What the operating system knows of the GPUs, whether or not Vulkan sees them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace engine::vulkan {

constexpr uint32_t nvidia_id = 0x10de;

struct Vendor {
  uint32_t id;
  std::string_view name;
  std::vector<std::string_view> manifest_words;  ///< one of them is in the file name of each of its drivers' manifests
  std::string_view remedy;                       ///< for want of a driver
};

struct DeniedNode {
  std::string path;
  std::string group;
};

struct InstalledCard {
  const Vendor* vendor;
  std::string pci_address;
  std::optional<DeniedNode> denied_node;  ///< the first of its own
};

struct Machine {
  std::vector<InstalledCard> cards;       ///< of the vendors that have Vulkan drivers
  std::optional<DeniedNode> denied_node;  ///< the first of any GPU
  bool has_nodes = false;                 ///< also true for a GPU that is not on the PCI bus
};

/// `root` goes in front of every path.
Machine read_machine(const std::string& root);

}  // namespace engine::vulkan
