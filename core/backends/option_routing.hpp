#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/backends/plugin_report.hpp"
#include "core/backends/request.hpp"

namespace engine::backends {

/// Sorts the user's options by the plugin that they are for.
class OptionRouting {
 public:
  OptionRouting() = default;
  OptionRouting(const Request& request, const std::vector<PluginReport>& found);

  /// From the configuration and from PLUGIN.KEY=VALUE.
  kit::Options addressed_to(const std::string& plugin) const;
  /// Those, and the ones that name no plugin.
  kit::Options offered_to(const std::string& plugin) const;

  /// Bad input if an option is unknown to the plugin that it names or, naming none, to every plugin that was probed.
  void check(const std::vector<PluginReport>& probed) const;

  /// Warns of each option that names no plugin and that this one does not take.
  void warn_of_unused(const PluginReport& in_use) const;

 private:
  void check_addressed(const PluginReport& plugin) const;

  std::map<std::string, kit::Options> configured_;
  std::map<std::string, std::string> sources_;
  std::map<std::string, kit::Options> addressed_;
  kit::Options unaddressed_;
};

/// Bad input if a plugin that is about to be used has refused an option that named no plugin.
void require_options_accepted(const PluginReport& plugin);

/// Reports a plugin's `invalid_option` as bad input.
[[noreturn]] void refuse_option(const std::string& plugin, const kit::Problem& problem);

}  // namespace engine::backends
