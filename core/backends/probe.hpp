#pragma once

#include <memory>

#include "core/backends/host_services.hpp"
#include "core/backends/plugin_report.hpp"
#include "core/backends/request.hpp"
#include "core/os/supervised_process.hpp"

namespace engine::backends {

struct Probe {
  PluginReport report;
  /// The idle child, if it answered. A GPU's kernel driver shuts the card down when its last user leaves and takes
  /// seconds to start it again, so the child is kept until this process has opened the device.
  std::unique_ptr<os::SupervisedProcess> child;
};

/// Lists a plugin's devices in a child process. Whatever goes wrong becomes the report's problem.
Probe probe_plugin(const std::filesystem::path& path, const kit::Options& offered, const Request& request);

/// Handlers that write a plugin's messages to the engine's log.
HostServices::Handlers logging_handlers(const std::string& plugin);

}  // namespace engine::backends
