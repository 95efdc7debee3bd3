#include "plugins/cuda/discovery/machine.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <sstream>

#include "platform/folders.hpp"
#include "platform/posix/system_files.hpp"

namespace engine::cuda {
namespace {

namespace fs = std::filesystem;
using platform::exists;
using platform::first_line;
using platform::names_in;

DeviceNode try_node(const std::string& path) {
  using State = DeviceNode::State;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (file >= 0) {
    close(file);
    return {State::opens};
  }
  if (errno == EACCES) return {State::denied, platform::group_of(path)};
  return {errno == ENOENT ? State::absent : errno == EPERM ? State::revoked : State::broken};
}

std::string read_module_version(const std::string& root) {
  if (std::string version = first_line(root + "/sys/module/nvidia/version"); !version.empty()) return version;
  // "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27 ..."
  std::istringstream words(first_line(root + "/proc/driver/nvidia/version"));
  for (std::string word; words >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return {};
}

}  // namespace

std::vector<InstalledCard> read_cards(const std::string& root) {
  std::map<std::string, InstalledCard> by_address;
  const std::string bus = root + "/sys/bus/pci/devices/";
  for (const std::string& address : names_in(bus)) {
    const std::string device = bus + address;
    if (first_line(device + "/vendor") != "0x10de" || !first_line(device + "/class").starts_with("0x03")) continue;
    std::error_code unbound;
    by_address[address] = {address, fs::read_symlink(device + "/driver", unbound).filename().string()};
  }

  // Some sandboxes show these and no PCI bus.
  const std::string driven = root + "/proc/driver/nvidia/gpus/";
  for (const std::string& address : names_in(driven)) {
    InstalledCard& card = by_address[address] = {address, "nvidia"};
    for (const std::string& line : platform::lines_of(driven + address + "/information")) {
      const size_t value = line.find_first_not_of(" \t", line.find(':') + 1);
      if (line.starts_with("Model:") && value != std::string::npos) card.name = line.substr(value);
    }
  }

  std::vector<InstalledCard> cards;
  cards.reserve(by_address.size());
  for (auto& [address, card] : by_address) cards.push_back(std::move(card));
  return cards;
}

Machine read_machine(const std::string& root) {
  const std::string sleeps = first_line(root + "/sys/power/suspend_stats/success");
  return {.cards = read_cards(root),
          .module_version = read_module_version(root),
          .uvm_loaded = exists(root + "/sys/module/nvidia_uvm"),
          .control = try_node(root + "/dev/nvidiactl"),
          .uvm = try_node(root + "/dev/nvidia-uvm"),
          .nvswitch = !names_in(root + "/dev", "nvidia-nvswitch").empty(),
          .container = exists(root + "/.dockerenv") || exists(root + "/run/.containerenv") ||
                       exists(root + "/run/secrets/kubernetes.io"),
          .wsl = first_line(root + "/proc/sys/kernel/osrelease").find("icrosoft") != std::string::npos,
          .has_slept = !sleeps.empty() && sleeps != "0",
          .visible_devices = read_visible_devices()};
}

}  // namespace engine::cuda
