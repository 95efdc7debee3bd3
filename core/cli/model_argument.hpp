#pragma once

#include <filesystem>
#include <string>

#include "core/cli/command.hpp"

namespace engine::cli {

/// What a configured alias stands for; any other name as it is.
std::string expand_alias(const std::string& name, const GlobalFlags& global);

/// Turns the MODEL of a command line into a GGUF file or a Hugging Face folder that exists, downloading it if need be.
std::filesystem::path resolve_model(const std::string& name, const GlobalFlags& global);

}  // namespace engine::cli
