#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/backends/discovery.hpp"
#include "core/backends/option_routing.hpp"
#include "core/backends/ranking.hpp"
#include "core/os/supervised_process.hpp"

namespace engine::backends {

/// What probing found. If the user named backends or devices, no other plugin is in it.
struct Survey {
  Request request;
  std::vector<Named> named;
  std::vector<std::filesystem::path> folders;
  std::vector<PluginReport> plugins;
  std::vector<Candidate> ranking;
  OptionRouting options;
  std::vector<std::unique_ptr<os::SupervisedProcess>> idle_probes;

  bool names_devices() const { return !request.devices.empty(); }
  std::string id(const Candidate& candidate) const { return plugins[candidate.plugin].device_id(candidate.device); }

  /// Throws Fault::no_backend with every plugin's reason.
  [[noreturn]] void refuse() const;
};

/// Finds the plugins, probes them all at once and ranks their devices. Loads none into this process.
Survey survey_plugins(const Request& request);

/// The same for one file, as if its backend had been named.
Survey survey_plugin_file(const std::filesystem::path& path, const Request& request);

}  // namespace engine::backends
