// Looking through the system's folders, where whatever cannot be read counts as absent.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine::platform {

bool exists(const std::string& path);

/// The names in a folder that start so, in order. Digits count as numbers, so that cuda-9 comes before cuda-12.
std::vector<std::string> names_in(const std::string& folder, std::string_view start = "");

/// Adds what exists of base + pattern, the highest version first. Each name of the pattern follows a slash and may end
/// in a star. The base is taken literally.
void add_matches(std::vector<std::string>& paths, const std::string& base, const std::string& pattern = "");

}  // namespace engine::platform
