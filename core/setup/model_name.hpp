#pragma once

#include <filesystem>
#include <string>

#include "core/config/settings.hpp"
#include "core/hub/progress.hpp"

namespace engine {

/// What a configured alias stands for, or else the name itself.
std::string expand_alias(const std::string& name, const config::Settings& settings);

/// The file or folder of an alias, demo, hf:owner/repo[:quant] (downloaded if need be), or a path.
std::filesystem::path find_model(const std::string& name, const config::Settings& settings,
                                 const hub::StartProgress& start_progress);

}  // namespace engine
