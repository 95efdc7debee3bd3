#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine {

/// The one of `names` that `written` abbreviates, or else is the fewest edits from; empty if there are none.
std::string nearest_name(std::string_view written, const std::vector<std::string>& names);

}  // namespace engine
