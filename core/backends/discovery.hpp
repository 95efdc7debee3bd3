#pragma once

#include <filesystem>
#include <vector>

#include "core/backends/plugin_report.hpp"

namespace engine::backends {

struct Discovery {
  std::vector<std::filesystem::path> folders;  ///< in the order searched
  std::vector<PluginReport> plugins;           ///< not yet probed; a shadowed one has its problem
};

/// Every shared library in ENGINE_PLUGIN_PATH, the configured folders, the user's data folder and the installation.
Discovery discover_plugins(const std::vector<std::filesystem::path>& configured);

}  // namespace engine::backends
