#include "core/cli/backend_request.hpp"

namespace engine::cli {

backends::Request backend_request(const BackendFlags& flags, const GlobalFlags& global) {
  const config::Settings& settings = global.settings;
  backends::Request request{.backend = flags.backend || !flags.devices.empty() ? flags.backend : settings.backend,
                            .devices = flags.devices,
                            .options = flags.option_pairs(),
                            .threads = flags.threads.value_or(settings.threads),
                            .strict = flags.strict,
                            .order = settings.backend_order,
                            .disabled = settings.disabled_plugins,
                            .folders = settings.plugin_folders,
                            .plugin_options = settings.plugin_options,
                            .probe_seconds = settings.probe_timeout};
  if (request.backend == "auto") request.backend.reset();

  constexpr std::string_view table = "options.";
  for (const auto& [key, origin] : settings.origins) {
    if (key.starts_with(table)) request.option_sources[key.substr(table.size())] = origin.source;
  }
  return request;
}

}  // namespace engine::cli
