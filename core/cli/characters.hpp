#pragma once

#include <cstdint>
#include <string_view>

namespace engine::cli {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

struct Character {
  int32_t code = -1;  ///< negative for a byte that is not UTF-8
  std::string_view bytes;
};

/// Removes the first character, or the first invalid byte, from a text that is not empty.
Character take_character(std::string_view& text);

}  // namespace engine::cli
