#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace engine::utf8 {

/// U+FFFD
inline constexpr std::string_view replacement = "\xEF\xBF\xBD";

struct Character {
  static constexpr int32_t invalid = -1;
  static constexpr int32_t unfinished = -2;  ///< More bytes could still complete it.

  int32_t code = invalid;
  size_t size = 0;  ///< At least 1. For a broken character, the bytes that one U+FFFD stands for.
};

/// The first or last character of a text that is not empty.
Character first(std::string_view text);
Character last(std::string_view text);

inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Whether terminals may act on the character rather than show it.
inline bool is_control(int32_t code) { return (code >= 0 && code < 0x20) || (code >= 0x7F && code < 0xA0); }

/// `code` is at most U+10FFFF.
void append(std::string& text, int32_t code);

/// The length of the longest prefix that is valid.
size_t valid_prefix(std::string_view text);

/// Throws bad_input with the offset of the first invalid byte. `what` names the text.
void require_valid(std::string_view text, std::string_view what);

}  // namespace engine::utf8
