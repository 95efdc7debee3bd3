#include "core/text/jinja/characters.hpp"

#include <utf8proc.h>

#include "core/base/utf8.hpp"
#include "core/text/jinja/sandbox.hpp"

namespace engine::jinja {
namespace {

size_t next_character(std::string_view text, size_t offset) {
  ++offset;
  while (offset < text.size() && utf8::is_continuation(text[offset])) ++offset;
  return offset;
}

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= first && category <= last;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  const size_t size = next_character(text, offset) - offset;
  Sandbox::spend_bytes(size == 1 ? 24 : 48 + 3 * size);
  const utf8::Character decoded = utf8::first(text.substr(offset));
  return {decoded.code >= 0 && decoded.size == size ? static_cast<char32_t>(decoded.code) : U'\uFFFD', size};
}

size_t previous_character(std::string_view text, size_t offset) {
  --offset;
  while (offset > 0 && utf8::is_continuation(text[offset])) --offset;
  return offset;
}

size_t count_characters(std::string_view text) {
  Sandbox::spend_bytes(4 * text.size());
  size_t count = 0;
  for (size_t offset = 0; offset < text.size(); offset = next_character(text, offset)) ++count;
  return count;
}

size_t character_offset(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset = next_character(text, offset);
  Sandbox::spend_bytes(4 * offset);
  return offset;
}

std::string encode_character(char32_t code) {
  std::string bytes;
  utf8::append(bytes, static_cast<int32_t>(code));
  return bytes;
}

bool is_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
         in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

char32_t to_upper(char32_t code) { return utf8proc_toupper(static_cast<utf8proc_int32_t>(code)); }
char32_t to_lower(char32_t code) { return utf8proc_tolower(static_cast<utf8proc_int32_t>(code)); }

size_t leading_space(std::string_view text) {
  size_t offset = 0;
  while (offset < text.size() && is_space(character_at(text, offset).code)) offset = next_character(text, offset);
  return offset;
}

size_t trailing_space(std::string_view text) {
  size_t end = text.size();
  while (end > 0 && is_space(character_at(text, previous_character(text, end)).code)) {
    end = previous_character(text, end);
  }
  return text.size() - end;
}

}  // namespace engine::jinja
