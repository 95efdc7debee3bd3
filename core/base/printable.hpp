#pragma once

#include <string>
#include <string_view>

namespace engine {

/// For text from a model or a hub: control characters other than newline and tab become visible escapes such as \x1b,
/// and so do invalid bytes.
std::string printable(std::string_view text);

}  // namespace engine
