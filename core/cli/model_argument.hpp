#pragma once

#include "core/cli/command.hpp"
#include "core/formats/model_files.hpp"

namespace engine::cli {

/// Opens what MODEL names, with a progress bar for a download.
ModelFiles open_model_files(const std::string& name, const GlobalFlags& global);

}  // namespace engine::cli
