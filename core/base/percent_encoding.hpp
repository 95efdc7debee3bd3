#pragma once

#include <charconv>
#include <string>
#include <string_view>

namespace engine {

/// "a%20b" gives "a b". A percent sign without two hexadecimal digits stands for itself.
inline std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t index = 0; index < text.size(); ++index) {
    unsigned code = 0;
    const char* digits = &text[index] + 1;
    const bool is_escape = text[index] == '%' && index + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(code) : text[index];
    if (is_escape) index += 2;
  }
  return decoded;
}

}  // namespace engine
