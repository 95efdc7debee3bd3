#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/backends/plugin_report.hpp"

namespace engine::backends {

struct Candidate {
  size_t plugin = 0;
  uint32_t device = 0;
};

/// The plugin, and perhaps the device, that the user named.
struct Named {
  std::string plugin;
  std::optional<uint32_t> device;
};

/// The devices that may be used, best first. Each of the others gets its problem, and so does a plugin that is left
/// with none. A second view of a card gets one too, but keeps its place, in case the first view fails to open.
/// Named devices come in the order given, and there are none unless all of them may be used.
std::vector<Candidate> rank_devices(std::vector<PluginReport>& plugins, const std::vector<std::string>& order,
                                    const std::vector<Named>& named);

/// Whether the problem is how this machine or this user wants it, and nothing is broken.
bool is_harmless(const kit::Problem& problem);

/// The message and the remedy on one line.
std::string as_sentences(const kit::Problem& problem);

}  // namespace engine::backends
