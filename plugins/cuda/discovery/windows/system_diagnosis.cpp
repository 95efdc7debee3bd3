#include <algorithm>

#include "plugins/cuda/discovery/diagnosis.hpp"
#include "plugins/cuda/driver/device_api.hpp"

namespace engine::cuda {
namespace {

using kit::Problem;

std::optional<Problem> explain_binding(const Machine& machine) {
  const auto is_driven = [](const InstalledCard& card) { return card.bound_driver == "nvidia"; };
  if (machine.cards.empty() || std::ranges::any_of(machine.cards, is_driven)) return std::nullopt;
  return Problem{"driver_missing", "the NVIDIA card at " + machine.cards.front().pci_address + " lacks NVIDIA's driver",
                 "Install it from nvidia.com/drivers and restart Windows."};
}

}  // namespace

Problem explain_no_card(const Machine& /*machine*/) {
  return {ENGINE_REASON_NO_DEVICE, "this machine has no NVIDIA card"};
}

Problem explain_absent_driver(const Machine& machine) {
  if (!machine.has_hardware()) {
    return {ENGINE_REASON_NO_DEVICE,
            "this machine has no NVIDIA card, and NVIDIA's driver (nvcuda.dll) is not installed"};
  }
  if (auto problem = explain_binding(machine)) return *problem;
  return {"driver_library_missing", "NVIDIA's driver runs the card, but nvcuda.dll was not found in System32",
          "Install the driver again, from nvidia.com/drivers."};
}

std::optional<Problem> blame_system(const Machine& machine, const std::string& library, Result code) {
  if (code == result::system_driver_mismatch) {
    return Problem{"driver_mismatch", library + " does not match the running driver",
                   "Restart Windows, as the driver was probably updated. If that does not help, install it again."};
  }
  return explain_binding(machine);
}

}  // namespace engine::cuda
