#pragma once

#include <engine/kit/client.hpp>
#include <filesystem>

namespace engine::backends {

/// Loads a plugin into this process for good and returns its table, of which the size and the ABI version can be read.
/// Throws kit::Error with the loader's reason.
const EnginePlugin& load_plugin_table(const std::filesystem::path& path);

/// Throws kit::Error if the table is of another ABI or incomplete.
kit::Client accept_plugin_table(const EnginePlugin& table, const std::filesystem::path& path);

}  // namespace engine::backends
