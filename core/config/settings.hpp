#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/log.hpp"

namespace engine::config {

/// They beat a model's own recommendations and lose to flags.
struct Sampling {
  std::optional<float> temperature;
  std::optional<uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

/// A setting as people read it.
struct Origin {
  std::string value;
  std::string source;  ///< "default", a flag, a variable's name, or FILE:LINE
};

struct Settings {
  std::filesystem::path file;  ///< the one that was read or looked for
  bool file_exists = false;

  log::Level log_level = log::Level::info;
  std::optional<std::string> backend;
  std::vector<std::string> backend_order;
  std::vector<std::string> disabled_plugins;
  std::vector<std::filesystem::path> plugin_folders;
  double probe_timeout = 10;  ///< seconds
  uint32_t threads = 0;
  std::map<std::string, std::map<std::string, std::string>> plugin_options;
  std::map<std::string, std::string> aliases;
  Sampling sampling;

  std::map<std::string, Origin> origins;  ///< by the setting's key in the file
};

/// The defaults, then the file, then the environment. The file is `named_file`, else that of ENGINE_CONFIG, else
/// engine/config.toml in the user's configuration folder; only the last may be absent. Mistakes are bad input.
Settings load_settings(const std::optional<std::string>& named_file);

}  // namespace engine::config
