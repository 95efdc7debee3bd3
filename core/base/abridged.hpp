#pragma once

#include <string>
#include <string_view>

#include "core/base/format.hpp"

namespace engine {

/// For a message that quotes a file, which can make a text as long as it likes: both ends, and the size of the rest.
inline std::string abridged(std::string_view text) {
  constexpr size_t kept = 1000;
  if (text.size() <= 3 * kept) return std::string(text);
  return format("{}[{} more bytes]{}", text.substr(0, kept), text.size() - 2 * kept, text.substr(text.size() - kept));
}

}  // namespace engine
