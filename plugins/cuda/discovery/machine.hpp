// What the operating system knows of NVIDIA's cards, their kernel modules and the places where libraries are kept.
#pragma once

#include <optional>
#include <string>
#include <vector>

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
};

/// In these, `root` goes in front of every path of the system.
Machine read_machine(const std::string& root);
std::vector<InstalledCard> read_cards(const std::string& root);

std::optional<std::string> read_visible_devices();

/// Where NVIDIA's libraries may be, the user's own choices first. Each exists, and none is relative.
std::vector<std::string> library_folders(const std::string& root, const std::string& data_folder);

/// Whether the loader would look for a bare name in the working directory.
bool loader_searches_working_directory();

/// The files STEM.so.VERSION in those folders, each real file once, and a folder's newest first.
std::vector<std::string> find_libraries(const std::vector<std::string>& folders, const std::string& stem);

/// With links resolved; the path itself if that fails.
std::string real_path(const std::string& path);

/// Changes when the library is replaced, or a file comes or goes beside it, or the loader's path changes.
std::string installation_stamp(const std::string& library);

}  // namespace engine::cuda
