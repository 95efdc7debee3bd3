#include "plugins/cuda/discovery/diagnosis.hpp"
#include "plugins/cuda/driver/device_api.hpp"

namespace engine::cuda {
namespace {

using kit::Problem;
using State = DeviceNode::State;

bool contains(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

// The driver's installer names the real file libcuda.so.580.65.06.
std::string release_of(const std::string& library) {
  const size_t suffix = library.rfind(".so.");
  const std::string release = suffix == std::string::npos ? "" : library.substr(suffix + 4);
  return release.find('.') >= 3 && contains(release, ".") ? release : "";
}

// What keeps any library from reaching the cards: the kernel has given them to another driver, or to none.
std::optional<Problem> explain_binding(const Machine& machine) {
  const auto bound_to = [&](std::string_view driver) -> const InstalledCard* {
    for (const InstalledCard& card : machine.cards) {
      if (card.bound_driver == driver) return &card;
    }
    return nullptr;
  };
  const auto name = [](const InstalledCard* card) { return "the NVIDIA card at " + card->pci_address; };
  if (machine.cards.empty() || bound_to("nvidia") != nullptr) return std::nullopt;

  for (const char* open_driver : {"nouveau", "nova-core"}) {
    if (const InstalledCard* card = bound_to(open_driver)) {
      return Problem{"driver_nouveau", name(card) + " is run by " + open_driver + ", which has no CUDA",
                     "Install NVIDIA's driver from your distribution and reboot, or use --backend vulkan."};
    }
  }
  if (const InstalledCard* card = bound_to("")) {
    return Problem{"driver_missing", name(card) + " has no kernel driver",
                   "Install NVIDIA's driver from your distribution and reboot. If it is installed, `sudo modprobe "
                   "nvidia` tells why it does not load; Secure Boot and a failed DKMS build are common causes."};
  }
  const InstalledCard* card = machine.cards.data();
  return Problem{"card_reserved", name(card) + " is reserved for a virtual machine by " + card->bound_driver,
                 "Run inside that virtual machine, or bind the card to NVIDIA's driver."};
}

std::optional<Problem> explain_access(const Machine& machine) {
  if (machine.container && machine.control.state == State::absent) {
    return Problem{"container_without_gpu", "the host has an NVIDIA card, but this container was not given it",
                   "Install the NVIDIA Container Toolkit on the host and start the container with --gpus all."};
  }
  for (const auto& [node, path] : {std::pair(machine.control, "/dev/nvidiactl"), {machine.uvm, "/dev/nvidia-uvm"}}) {
    if (node.state == State::revoked) {
      return Problem{"device_access_revoked", path + std::string(" exists, but this control group may not open it"),
                     machine.container ? "Restart the container. If it recurs, set Docker's "
                                         "native.cgroupdriver=cgroupfs on the host."
                                       : "Ask for the GPU in the job's or service's settings."};
    }
    if (node.state == State::denied) {
      return Problem{"device_permission",
                     "this user may not open " + (path + (", which belongs to the group " + node.group)),
                     node.group == "root" ? "Have an administrator run `chmod a+rw /dev/nvidia*`, the driver's default."
                     : machine.container  ? "Start the container with --group-add and that group's number."
                                          : "Run `sudo usermod -aG " + node.group + " $USER` and log in again."};
    }
  }
  return std::nullopt;
}

// 803 and 804 have the same causes, which only the library's place and release tell apart.
Problem explain_mismatch(const Machine& machine, const std::string& library) {
  const std::string release = release_of(library);
  const std::string message = library + (release.empty() ? "" : " (release " + release + ")") +
                              " does not match the kernel module" +
                              (machine.module_version.empty() ? "" : " (release " + machine.module_version + ")");
  if (contains(library, "/compat/")) {
    return {
        "driver_compat_library", "the forward-compatibility library " + message,
        "Take " + folder_of(library) + " out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, or update the host's driver."};
  }
  return {"driver_mismatch", message,
          machine.container ? "Remove the driver from the image: the container runtime brings the host's."
                            : "Reboot, as the driver was probably updated. If that does not help, install it again."};
}

std::optional<Problem> explain_uvm(const Machine& machine) {
  if (machine.uvm.state == State::absent) {
    return Problem{"uvm_missing", machine.uvm_loaded ? "/dev/nvidia-uvm is missing" : "nvidia_uvm is not loaded",
                   machine.container ? "Run `sudo nvidia-modprobe -u -c 0` on the host and restart the container."
                                     : "Run `sudo modprobe nvidia_uvm && sudo nvidia-modprobe -u -c 0`."};
  }
  if (!machine.has_slept && machine.uvm.state != State::broken) return std::nullopt;
  return Problem{"uvm_stale",
                 machine.has_slept ? "the machine has been suspended, which probably left nvidia_uvm broken"
                                   : "/dev/nvidia-uvm does not open, so nvidia_uvm is probably broken",
                 "Stop every CUDA program, then run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`, or reboot."};
}

}  // namespace

Problem explain_no_card(const Machine& machine) {
  if (!machine.wsl) return {ENGINE_REASON_NO_DEVICE, "this machine has no NVIDIA card"};
  return {ENGINE_REASON_NO_DEVICE, "Windows offers no NVIDIA card to WSL",
          "If the PC has one, install NVIDIA's driver in Windows and use WSL 2. Never install a driver inside WSL."};
}

Problem explain_absent_driver(const Machine& machine) {
  if (machine.wsl || !machine.has_hardware()) return explain_no_card(machine);
  if (auto problem = explain_binding(machine)) return *problem;
  if (auto problem = explain_access(machine); problem && machine.control.state == State::absent) return *problem;
  return {"driver_library_missing",
          "NVIDIA's kernel module" + (machine.module_version.empty() ? "" : " " + machine.module_version) +
              " is loaded, but libcuda.so.1 was not found",
          machine.container ? "Start the container with `compute` in NVIDIA_DRIVER_CAPABILITIES."
                            : "Install the driver's CUDA library of the same release: libcuda1 on Debian, "
                              "libnvidia-compute on Ubuntu."};
}

std::optional<Problem> blame_system(const Machine& machine, const std::string& library, Result code) {
  if (code == result::stub_library) {
    return Problem{"driver_stub", library + " is the toolkit's stub for linking, not a driver",
                   contains(library, "/stubs/")
                       ? "Take " + folder_of(library) + " out of LD_LIBRARY_PATH and /etc/ld.so.conf.d."
                       : "Delete that link or copy, or take its folder out of LD_LIBRARY_PATH."};
  }
  if (machine.wsl && !contains(library, "/usr/lib/wsl/")) {
    return Problem{"wsl_driver_shadowed", library + " is a Linux driver, which hides the one that Windows gives to WSL",
                   "Remove NVIDIA's driver packages from WSL, or put /usr/lib/wsl/lib first in LD_LIBRARY_PATH."};
  }
  if (code == result::system_driver_mismatch || code == result::compat_not_supported_on_device) {
    return explain_mismatch(machine, library);
  }
  if (code == result::system_not_ready) {
    return Problem{
        "fabric_not_ready",
        machine.nvswitch ? "the NVSwitch fabric has not been started" : "the cards wait for a fabric manager",
        "Install the nvidia-fabricmanager of the driver's release and run `sudo systemctl enable --now "
        "nvidia-fabricmanager`. On a rented machine, that may be for its host to do."};
  }
  if (!machine.wsl && machine.has_hardware()) {
    if (auto problem = explain_binding(machine)) return problem;
    if (auto problem = explain_access(machine)) return problem;
    if (auto problem = explain_uvm(machine); problem && code == result::unknown) return problem;
  }
  return std::nullopt;
}

}  // namespace engine::cuda
