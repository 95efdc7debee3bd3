// The instruction sets that the plugin has kernels for, and which of them this processor runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

namespace engine::cpu {

struct Tier {
  std::string name;
  const Kernels* kernels = nullptr;
  std::string missing = {};  ///< the features that it needs and this machine lacks
};

/// From the slowest to the fastest. The first one runs anywhere.
std::vector<Tier> detect_tiers();

/// As "portable, avx2".
std::string names_of(const std::vector<Tier>& tiers);

/// The named tier, or else the fastest that runs. Throws `invalid_option` if the named one is unknown or cannot run.
Tier choose_tier(const std::vector<Tier>& tiers, const std::optional<std::string>& name);

}  // namespace engine::cpu
