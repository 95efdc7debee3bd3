// What the operating system knows of NVIDIA's cards and their kernel modules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/environment.hpp"

namespace engine::cuda {

struct InstalledCard {
  std::string pci_address;
  std::string bound_driver;  ///< "nvidia", "nouveau", "vfio-pci", or empty
  std::string name;          ///< empty unless NVIDIA's module has the card
};

struct DeviceNode {
  enum class State { absent, opens, denied, revoked, broken };

  State state = State::absent;
  std::string group;  ///< that owns it, if access is denied
};

/// On Windows there are only the cards and the variable.
struct Machine {
  std::vector<InstalledCard> cards;
  std::string module_version;  ///< empty if NVIDIA's kernel module is not loaded
  bool uvm_loaded = false;
  DeviceNode control;  ///< /dev/nvidiactl
  DeviceNode uvm;      ///< /dev/nvidia-uvm
  bool nvswitch = false;
  bool container = false;
  bool wsl = false;
  bool has_slept = false;
  std::optional<std::string> visible_devices;

  bool has_hardware() const {
    return !cards.empty() || !module_version.empty() || control.state != DeviceNode::State::absent;
  }
};

/// In these, `root` goes in front of every path of the system.
Machine read_machine(const std::string& root);
std::vector<InstalledCard> read_cards(const std::string& root);

inline std::optional<std::string> read_visible_devices() { return platform::variable("CUDA_VISIBLE_DEVICES"); }

}  // namespace engine::cuda
