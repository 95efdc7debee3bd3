#pragma once

#include <cstdint>
#include <engine/kit/plugin.hpp>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace engine::backends {

/// The most memory that the models of this process may take on a device.
struct MemoryLimit {
  std::string device;  ///< an id; empty for each GPU in use, or for the CPU if there is none
  uint64_t bytes = 0;
};

/// What the user asked of the choice of backend. The defaults choose the best device that works.
struct Request {
  std::optional<std::string> backend;  ///< a plugin's name; it must start
  std::vector<std::string> devices;    ///< ids such as "cuda:0"; they must start
  /// KEY goes to the plugin in use, PLUGIN.KEY to that plugin. They beat `plugin_options`.
  std::vector<std::pair<std::string, std::string>> options;
  uint32_t threads = 0;  ///< 0 leaves it to the plugin
  bool strict = false;   ///< nothing moves to the CPU unasked, and no node runs through the reference

  std::vector<MemoryLimit> memory_limits;
  std::vector<uint32_t> gpu_layers;     ///< the most layers on each GPU; by default as many as fit
  std::optional<uint32_t> cpu_experts;  ///< layers whose experts stay on the CPU; by default as few as need to

  std::vector<std::string> order;  ///< plugins to prefer over the ranking, best first
  std::vector<std::string> disabled;
  std::vector<std::filesystem::path> folders;  ///< searched after ENGINE_PLUGIN_PATH
  std::map<std::string, kit::Options> plugin_options;
  std::map<std::string, std::string> option_sources;  ///< by PLUGIN.KEY, where `plugin_options` has it from
  double probe_seconds = 10;                          ///< for a call that a plugin has not announced as slow
};

}  // namespace engine::backends
