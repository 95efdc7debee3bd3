#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/formats/limits.hpp"
#include "core/formats/metadata.hpp"

namespace engine {

/// Parses JSON in UTF-8. Messages call it `name`.
Metadata parse_json(std::string_view text, const std::string& name);

/// The file may have a byte order mark, and with one it may be UTF-16.
Metadata read_json(const std::filesystem::path& path, size_t max_bytes = limit::text_bytes);

/// Absent if there is no such file.
Metadata read_optional_json(const std::filesystem::path& path, size_t max_bytes = limit::text_bytes);

}  // namespace engine
