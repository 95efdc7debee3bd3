#pragma once

#include <cstdio>
#include <filesystem>

namespace engine::os {

/// As std::fopen with "rb", for any name. Pipes and devices open too.
std::FILE* open_for_reading(const std::filesystem::path& path);

}  // namespace engine::os
