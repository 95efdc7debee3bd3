// Reading /proc, /sys and /dev, where a file that cannot be read counts as empty.
#pragma once

#include <string>
#include <vector>

namespace engine::platform {

std::string first_line(const std::string& path);
std::vector<std::string> lines_of(const std::string& path);

/// The name of the group that owns a file, or else its number.
std::string group_of(const std::string& path);

}  // namespace engine::platform
