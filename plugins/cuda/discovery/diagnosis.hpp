// From facts to a reason and its remedy, for the driver and the cards. Nothing here touches the machine.
#pragma once

#include <engine/kit/error.hpp>
#include <optional>
#include <string>

#include "plugins/cuda/discovery/machine.hpp"
#include "plugins/cuda/driver/driver_api.hpp"

namespace engine::cuda {

/// Versions are 1000 * major + 10 * minor. This one brought cuLaunchKernelEx, and is the oldest NVRTC that is tested.
constexpr int oldest_cuda = 11080;
constexpr int oldest_architecture = 70;

/// A card as the driver describes it.
struct Card {
  int index = 0;
  std::string name;
  int architecture = 0;  ///< 86 for sm_86
  int compute_mode = 0;

  /// "cuda:0 NVIDIA H100"
  std::string label() const { return "cuda:" + std::to_string(index) + " " + name; }
};

/// "Pascal" for 61; empty for one that came after this was written.
std::string generation_of(int architecture);

/// "sm_61 (Pascal)"
std::string describe_architecture(int architecture);

// Each system has its own of these three.
kit::Problem explain_no_card(const Machine& machine);
kit::Problem explain_absent_driver(const Machine& machine);
/// What in the system's setup made the library at that path answer so, if anything did.
std::optional<kit::Problem> blame_system(const Machine& machine, const std::string& library, Result code);

kit::Problem explain_broken_driver(const std::string& loader_text);
kit::Problem explain_old_driver(const std::string& library, int version);

/// Why the library at that path failed to start or found no card.
kit::Problem explain_failed_start(const Machine& machine, const std::string& library, Result code);

kit::Problem explain_hidden(const std::string& what, const std::string& visible_devices);

/// What speaks against a card before anything is created on it or compiled for it.
std::optional<kit::Problem> check_card(const Card& card);

/// Why the card gave no context.
kit::Problem explain_failed_context(const Card& card, const kit::Problem& failure);

std::optional<kit::Problem> check_free_memory(const Card& card, size_t free_bytes, size_t total_bytes);

}  // namespace engine::cuda
