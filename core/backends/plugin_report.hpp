#pragma once

#include <engine/kit/plugin.hpp>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace engine::backends {

/// All that is known of one plugin's file.
struct PluginReport {
  std::string name;
  std::filesystem::path path;
  std::string abi;        ///< "1.0"; empty if the file did not load that far
  bool accepted = false;  ///< its table is sound, so that `version` and `options` are known
  std::string version;
  std::vector<kit::OptionDescription> options;
  kit::Findings findings;
  std::optional<kit::Problem> problem;  ///< why it is skipped as a whole
  /// Why it refused an option that named no plugin. That is an error only if this plugin comes to be used.
  std::optional<kit::Problem> refused_option;

  /// A plugin's name is its file's stem.
  static PluginReport of(const std::filesystem::path& path) { return {.name = path.stem().string(), .path = path}; }

  bool takes(const std::string& option) const;
  /// Those of the options that it takes.
  kit::Options taken(const kit::Options& offered) const;
  std::string device_id(size_t index) const { return name + ":" + std::to_string(index); }
};

/// Loads the plugin into this process and fills in its report. `loaded` is called before any driver is touched.
void inspect_plugin(PluginReport& report, const EngineHost& host, const kit::Options& offered,
                    const std::function<void()>& loaded = {});

}  // namespace engine::backends
