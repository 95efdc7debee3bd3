// In place of <cctype>, whose answers change when a program that uses the library sets a locale.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace engine::ascii {

/// These take a byte or a code point.
constexpr bool is_digit(int32_t code) { return code >= '0' && code <= '9'; }
constexpr bool is_upper(int32_t code) { return code >= 'A' && code <= 'Z'; }
constexpr bool is_lower(int32_t code) { return code >= 'a' && code <= 'z'; }
constexpr bool is_alphanumeric(int32_t code) { return is_digit(code) || is_upper(code) || is_lower(code); }
constexpr int32_t to_lower(int32_t code) { return is_upper(code) ? code + ('a' - 'A') : code; }
constexpr int32_t to_upper(int32_t code) { return is_lower(code) ? code - ('a' - 'A') : code; }

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(to_lower(static_cast<uint8_t>(letter)));
  return lower;
}

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& letter : upper) letter = static_cast<char>(to_upper(static_cast<uint8_t>(letter)));
  return upper;
}

}  // namespace engine::ascii
