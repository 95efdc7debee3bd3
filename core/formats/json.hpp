#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/formats/metadata.hpp"

namespace engine {

/// Parses JSON, which may start with a byte order mark. Messages call it `name`.
Metadata parse_json(std::string_view text, const std::string& name);

Metadata read_json(const std::filesystem::path& path);

/// Absent if there is no such file.
Metadata read_optional_json(const std::filesystem::path& path);

}  // namespace engine
