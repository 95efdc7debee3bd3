#include "plugins/cuda/discovery/diagnosis.hpp"

#include "platform/names.hpp"
#include "plugins/cuda/driver/device_api.hpp"

namespace engine::cuda {
namespace {

using kit::Problem;

// Modules, graphs and the smallest model's buffers need about this much.
constexpr size_t least_free_bytes = size_t{256} << 20;

constexpr const char* free_the_card = "Stop what `nvidia-smi` lists on the card, or choose another with --device.";

constexpr const char* where_to_look = platform::is_windows ? "See what `nvidia-smi` and the Device Manager say."
                                                           : "See what `nvidia-smi` and `sudo dmesg | grep NVRM` say.";
constexpr const char* what_often_helps =
    platform::is_windows ? " Restarting Windows often mends it." : " Reloading nvidia_uvm or a reboot often mends it.";
constexpr const char* default_mode_command =
    platform::is_windows ? "`nvidia-smi -c DEFAULT` as an administrator" : "`sudo nvidia-smi -c DEFAULT`";

// A list that starts with the first card cannot hide them all, though it can name one twice.
bool variable_is_to_blame(const Machine& machine, Result code) {
  if (!machine.visible_devices) return false;
  const std::string& list = *machine.visible_devices;
  return code == result::invalid_device || (code == result::no_device && list != "0" && !list.starts_with("0,"));
}

Problem find_cause(const Machine& machine, const std::string& library, Result code) {
  if (auto problem = blame_system(machine, library, code)) return *problem;
  if (variable_is_to_blame(machine, code)) return explain_hidden("every NVIDIA card", *machine.visible_devices);
  if (code == result::no_device && !machine.has_hardware()) return explain_no_card(machine);
  return {"driver_error",
          code == result::no_device ? "the driver does not see the NVIDIA card" : "the driver did not start",
          std::string(where_to_look) + what_often_helps};
}

}  // namespace

std::string generation_of(int architecture) {
  // By the last architecture of each range.
  static constexpr std::pair<int, const char*> generations[] = {
      {21, "Fermi"},  {37, "Kepler"},       {53, "Maxwell"}, {62, "Pascal"},     {72, "Volta"}, {75, "Turing"},
      {88, "Ampere"}, {89, "Ada Lovelace"}, {90, "Hopper"},  {103, "Blackwell"}, {109, ""},     {121, "Blackwell"}};
  for (const auto& [last, name] : generations) {
    if (architecture <= last) return name;
  }
  return {};
}

std::string describe_architecture(int architecture) {
  const std::string generation = generation_of(architecture);
  return "sm_" + std::to_string(architecture) + (generation.empty() ? "" : " (" + generation + ")");
}

Problem explain_broken_driver(const std::string& loader_text) {
  return {"driver_broken", "the driver's library cannot be used: " + loader_text, "Install NVIDIA's driver again."};
}

Problem explain_old_driver(const std::string& library, int version) {
  return {"driver_too_old",
          library + " is a driver for CUDA " + version_text(version) + "; this backend needs CUDA " +
              version_text(oldest_cuda) + " or newer",
          "Update NVIDIA's driver to release 520 or later. With a card older than Volta, use --backend vulkan."};
}

Problem explain_failed_start(const Machine& machine, const std::string& library, Result code) {
  Problem problem = find_cause(machine, library, code);
  problem.vendor_code = code;
  if (problem.reason != ENGINE_REASON_NO_DEVICE && problem.reason != "hidden_device") {
    problem.message += "; it answered " + describe_result(code);
  }
  return problem;
}

Problem explain_hidden(const std::string& what, const std::string& visible_devices) {
  return {"hidden_device",
          "CUDA_VISIBLE_DEVICES is " + (visible_devices.empty() ? "set but empty" : "'" + visible_devices + "'") +
              ", which hides " + what,
          "Unset CUDA_VISIBLE_DEVICES, or name each card in it once by the UUID that `nvidia-smi -L` shows."};
}

std::optional<Problem> check_card(const Card& card) {
  if (card.architecture < oldest_architecture) {
    return Problem{"card_too_old",
                   card.label() + " is " + describe_architecture(card.architecture) + "; this backend needs sm_" +
                       std::to_string(oldest_architecture) + " or newer",
                   "Use --backend vulkan."};
  }
  if (card.compute_mode == compute_mode_prohibited) {
    return Problem{"device_prohibited", card.label() + " is in the compute mode PROHIBITED",
                   "Run " + std::string(default_mode_command) + ", or choose another card with --device."};
  }
  return std::nullopt;
}

Problem explain_failed_context(const Card& card, const Problem& failure) {
  const Result code = failure.vendor_code;
  if (code == result::out_of_memory) {
    return {"device_full", card.label() + " has too little free memory to start on", free_the_card, code};
  }
  if (code != result::device_unavailable) {
    return {"driver_error", card.label() + ": " + failure.message, where_to_look, code};
  }
  if (card.compute_mode == compute_mode_exclusive) {
    return {"device_busy", card.label() + " is in exclusive mode, and another process holds it",
            "Stop that process, choose another card with --device, or run " + std::string(default_mode_command) + ".",
            code};
  }
  return {"device_busy", card.label() + " is busy or unavailable",
          std::string(free_the_card) + " A virtual GPU needs a licence and a profile that allows compute.", code};
}

std::optional<Problem> check_free_memory(const Card& card, size_t free_bytes, size_t total_bytes) {
  if (free_bytes >= least_free_bytes) return std::nullopt;
  return Problem{"device_full",
                 card.label() + " has only " + std::to_string(free_bytes >> 20) + " of " +
                     std::to_string(total_bytes >> 20) + " MiB free",
                 free_the_card};
}

}  // namespace engine::cuda
