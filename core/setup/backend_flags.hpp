#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/setup/flags.hpp"

namespace engine {

/// The flags of the commands that start a backend.
struct BackendFlags {
  std::optional<std::string> backend;
  std::vector<std::string> devices;  ///< each NAME:INDEX
  std::vector<std::string> options;  ///< each KEY=VALUE
  std::optional<uint32_t> threads;
  std::optional<uint32_t> context;
  std::optional<std::string> quantize;
  bool strict = false;
  std::vector<std::string> memory_limits;  ///< each [DEVICE=]SIZE
  std::vector<uint32_t> gpu_layers;
  std::optional<uint32_t> cpu_experts;
  std::optional<std::string> kv_cache;

  void describe(Flags& flags) {
    describe_choice(flags);
    describe_memory(flags);
  }
  /// Those that choose a device, and those that say what a model takes of it.
  void describe_choice(Flags& flags);
  void describe_memory(Flags& flags);

  /// The options, split. One that is not KEY=VALUE is bad input.
  std::vector<std::pair<std::string, std::string>> option_pairs() const;
};

}  // namespace engine
