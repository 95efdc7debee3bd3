#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Python's view of a string, as a sequence of code points, over UTF-8 bytes.
namespace engine::jinja {

struct Character {
  char32_t code;  // U+FFFD for a malformed sequence, whose bytes still travel together
  size_t size;
};

Character character_at(std::string_view text, size_t offset);
size_t previous_character(std::string_view text, size_t offset);
size_t count_characters(std::string_view text);

/// Where the character with this index begins, or the size of the text if there are too few.
size_t character_offset(std::string_view text, size_t index);

std::string encode_character(char32_t code);

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_printable(char32_t code);
char32_t to_upper(char32_t code);
char32_t to_lower(char32_t code);

/// The number of bytes of white space at each end.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace engine::jinja
