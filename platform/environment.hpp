#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace engine::platform {

/// An environment variable in UTF-8, or nothing if it is unset.
std::optional<std::string> variable(const char* name);

/// The elements of a variable like PATH, empty ones too. There are none if it is unset or empty.
std::vector<std::string> search_path(const char* name);

/// The program or shared library that this code was linked into.
std::filesystem::path own_file();

}  // namespace engine::platform
