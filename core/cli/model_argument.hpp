#pragma once

#include "core/cli/command.hpp"
#include "core/setup/model_name.hpp"

namespace engine::cli {

/// find_model, with a progress bar for a download.
std::filesystem::path resolve_model(const std::string& name, const GlobalFlags& global);

}  // namespace engine::cli
