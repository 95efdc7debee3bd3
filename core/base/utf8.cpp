#include "core/base/utf8.hpp"

#include <cstring>

#include "core/base/error.hpp"

namespace engine::utf8 {

// utf8proc_iterate cannot tell a character that is cut short from a wrong one, and streaming depends on that.
Character first(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Character::invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates and codes above U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  int32_t code = lead & (0x7F >> size);
  for (size_t index = 1; index < size; ++index) {
    if (index == text.size()) return {Character::unfinished, index};
    const auto byte = static_cast<uint8_t>(text[index]);
    if (byte < lowest || byte > highest) return {Character::invalid, index};
    code = code << 6 | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size};
}

Character last(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && is_continuation(text[begin])) --begin;
  return first(text.substr(begin));
}

void append(std::string& text, int32_t code) {
  const int continuations = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const int lead_bits = continuations == 0 ? 0 : 0xFF80 >> continuations;
  text += static_cast<char>(lead_bits | code >> 6 * continuations);
  for (int left = continuations; left-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * left & 0x3F));
}

size_t valid_prefix(std::string_view text) {
  size_t position = 0;
  while (position < text.size()) {
    // Most of a large file is ASCII, which is checked a word at a time.
    if (uint64_t word = 0; text.size() - position >= sizeof word) {
      std::memcpy(&word, text.data() + position, sizeof word);
      if ((word & 0x8080808080808080) == 0) {
        position += sizeof word;
        continue;
      }
    }
    const Character character = first(text.substr(position));
    if (character.code < 0) break;
    position += character.size;
  }
  return position;
}

void require_valid(std::string_view text, std::string_view what) {
  const size_t offset = valid_prefix(text);
  if (offset == text.size()) return;
  bad_input("{} is not valid UTF-8: byte 0x{:02X} at offset {}", what, static_cast<uint8_t>(text[offset]), offset);
}

}  // namespace engine::utf8
