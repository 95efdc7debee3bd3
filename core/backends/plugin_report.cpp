#include "core/backends/plugin_report.hpp"

#include <algorithm>

#include "core/backends/loader.hpp"
#include "core/base/format.hpp"

namespace engine::backends {

bool PluginReport::takes(const std::string& option) const {
  return std::any_of(options.begin(), options.end(), [&](const auto& known) { return known.name == option; });
}

kit::Options PluginReport::taken(const kit::Options& offered) const {
  kit::Options kept = offered;
  std::erase_if(kept, [&](const auto& option) { return !takes(option.first); });
  return kept;
}

void inspect_plugin(PluginReport& report, const EngineHost& host, const kit::Options& offered,
                    const std::function<void()>& loaded) {
  try {
    host.announce(host.self, "its start-up code", 0);
    const EnginePlugin& table = load_plugin_table(report.path);
    report.abi = format("{}.{}", table.abi_major, table.abi_minor);
    const kit::Client client = accept_plugin_table(table, report.path);
    report.version = client.version();
    report.options = client.options();
    report.accepted = true;
    if (loaded) loaded();
    host.announce(host.self, "list_devices", 0);
    client.list_devices(host, report.taken(offered), report.findings);
  } catch (const kit::Error& error) {
    report.problem = error.problem();
  } catch (const std::exception& error) {
    report.problem = {ENGINE_REASON_INTERNAL, format("it threw an exception: {}", error.what())};
  }
}

}  // namespace engine::backends
