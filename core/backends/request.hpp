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

/// What the user asked of the choice of backend. The defaults choose the best device that works.
struct Request {
  std::optional<std::string> backend;  ///< a plugin's name; it must start
  std::vector<std::string> devices;    ///< ids such as "cuda:0"; they must start
  /// KEY goes to the plugin in use, PLUGIN.KEY to that plugin. They beat `plugin_options`.
  std::vector<std::pair<std::string, std::string>> options;
  uint32_t threads = 0;  ///< 0 leaves it to the plugin
  bool strict = false;   ///< refuse nodes that the plugin declines or runs through the reference

  std::vector<std::string> order;  ///< plugins to prefer over the ranking, best first
  std::vector<std::string> disabled;
  std::vector<std::filesystem::path> folders;  ///< searched after ENGINE_PLUGIN_PATH
  std::map<std::string, kit::Options> plugin_options;
  std::map<std::string, std::string> option_sources;  ///< by PLUGIN.KEY, where `plugin_options` has it from
  double probe_seconds = 10;                          ///< for a call that a plugin has not announced as slow
};

}  // namespace engine::backends
