#include "core/backends/option_routing.hpp"

#include <algorithm>

#include "core/backends/ranking.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/spelling.hpp"

namespace engine::backends {
namespace {

void lay_over(kit::Options& options, const std::map<std::string, kit::Options>& by_plugin, const std::string& plugin) {
  const auto found = by_plugin.find(plugin);
  if (found == by_plugin.end()) return;
  for (const auto& [key, value] : found->second) options[key] = value;
}

// A stand-in for a plugin that was not built declares none of the real one's options.
bool options_are_known(const PluginReport& plugin) {
  return plugin.accepted && !(plugin.problem && plugin.problem->reason == ENGINE_REASON_NOT_BUILT);
}

std::string suggest(const std::string& key, const std::vector<std::string>& names) {
  if (names.empty()) return "There are none to give.";
  return format("The nearest is '{}'; `engine doctor -v` lists them all.", nearest_name(key, names));
}

}  // namespace

OptionRouting::OptionRouting(const Request& request, const std::vector<PluginReport>& found)
    : configured_(request.plugin_options), sources_(request.option_sources) {
  for (const auto& option : request.options) {
    const std::string& key = option.first;
    const auto plugin = std::find_if(found.begin(), found.end(),
                                     [&](const PluginReport& each) { return key.starts_with(each.name + '.'); });
    if (plugin == found.end()) {
      unaddressed_[key] = option.second;
    } else {
      addressed_[plugin->name][key.substr(plugin->name.size() + 1)] = option.second;
      sources_.erase(key);
    }
  }
}

kit::Options OptionRouting::addressed_to(const std::string& plugin) const {
  kit::Options options;
  lay_over(options, configured_, plugin);
  lay_over(options, addressed_, plugin);
  return options;
}

kit::Options OptionRouting::offered_to(const std::string& plugin) const {
  kit::Options options;
  lay_over(options, configured_, plugin);
  for (const auto& [key, value] : unaddressed_) options[key] = value;
  lay_over(options, addressed_, plugin);
  return options;
}

void OptionRouting::check_addressed(const PluginReport& plugin) const {
  for (const auto& [key, value] : addressed_to(plugin.name)) {
    if (plugin.takes(key)) continue;
    std::vector<std::string> names;
    names.reserve(plugin.options.size());
    for (const kit::OptionDescription& option : plugin.options) names.push_back(option.name);
    const auto source = sources_.find(plugin.name + '.' + key);
    bad_input("{}the plugin {} has no option '{}'. {}", source == sources_.end() ? "" : source->second + ": ",
              plugin.name, key, suggest(key, names));
  }
  if (plugin.problem && plugin.problem->reason == ENGINE_REASON_INVALID_OPTION) {
    refuse_option(plugin.name, *plugin.problem);
  }
}

void OptionRouting::check(const std::vector<PluginReport>& probed) const {
  std::vector<std::string> plugins;
  std::vector<std::string> names;
  for (const PluginReport& plugin : probed) {
    if (!options_are_known(plugin)) continue;
    check_addressed(plugin);
    plugins.push_back(plugin.name);
    for (const kit::OptionDescription& option : plugin.options) names.push_back(option.name);
  }
  if (plugins.empty()) return;  // that nothing loaded is the greater error
  for (const auto& [key, value] : unaddressed_) {
    if (std::find(names.begin(), names.end(), key) != names.end()) continue;
    bad_input("'{}' is no option of {}. {}", key, join(plugins, " or "), suggest(key, names));
  }
}

void OptionRouting::warn_of_unused(const PluginReport& in_use) const {
  for (const auto& [key, value] : unaddressed_) {
    if (!in_use.takes(key))
      log::warning("the option '{}' is for another plugin than {}, which is in use", key, in_use.name);
  }
}

void require_options_accepted(const PluginReport& plugin) {
  if (plugin.refused_option) refuse_option(plugin.name, *plugin.refused_option);
}

void refuse_option(const std::string& plugin, const kit::Problem& problem) {
  bad_input("the plugin {} refuses an option: {}", plugin, as_sentences(problem));
}

}  // namespace engine::backends
