#include "core/text/jinja/strings.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/text/jinja/characters.hpp"

namespace engine::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool matches_at(std::string_view text, size_t offset, std::string_view part) {
  Sandbox::spend_bytes(32 + part.size());
  return text.substr(offset).starts_with(part);
}

Values split_at_spaces(const Text& text, int64_t limit) {
  const std::string_view bytes = text.view();
  Values parts;
  for (size_t begin = leading_space(bytes); begin < bytes.size(); --limit) {
    size_t end = limit == 0 ? bytes.size() : begin;
    while (end < bytes.size()) {
      const Character character = character_at(bytes, end);
      if (is_space(character.code)) break;
      end += character.size;
    }
    parts.emplace_back(text.slice(begin, end));
    begin = end + leading_space(bytes.substr(end));
  }
  return parts;
}

Text reversed(const Text& text) {
  Text result;
  for (size_t end = text.size(); end > 0;) {
    const size_t begin = previous_character(text.view(), end);
    result.append(text, begin, end);
    end = begin;
  }
  return result;
}

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

}  // namespace

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  size_t offset = text.find(part[0], from);
  while (offset != nowhere && !matches_at(text, offset, part)) offset = text.find(part[0], offset + 1);
  Sandbox::spend_bytes(16 + (std::min(offset, text.size()) - from) / 4);
  return offset;
}

size_t find_last(std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  for (size_t offset = text.size(); offset-- > 0;) {
    if (matches_at(text, offset, part)) return offset;
  }
  return nowhere;
}

Text strip(const Text& text, Ends ends, const Value& characters) {
  const std::string_view bytes = text.view();
  const auto is_stripped = [&](size_t offset) {
    const Character character = character_at(bytes, offset);
    if (!characters.is_given()) return is_space(character.code);
    return find_first(characters.view(), bytes.substr(offset, character.size)) != nowhere;
  };
  size_t begin = 0;
  size_t end = bytes.size();
  while (ends != Ends::right && begin < end && is_stripped(begin)) begin += character_at(bytes, begin).size;
  while (ends != Ends::left && begin < end && is_stripped(previous_character(bytes, end))) {
    end = previous_character(bytes, end);
  }
  return text.slice(begin, end);
}

Values split(const Text& text, const Value& separator, int64_t limit) {
  limit = std::max<int64_t>(limit, -1);
  if (!separator.is_given()) return split_at_spaces(text, limit);
  if (separator.view().empty()) bad_input("cannot split at an empty separator");
  Values parts;
  size_t begin = 0;
  for (; limit != 0; --limit) {
    const size_t end = find_first(text.view(), separator.view(), begin);
    if (end == nowhere) break;
    parts.emplace_back(text.slice(begin, end));
    begin = end + separator.view().size();
  }
  parts.emplace_back(text.slice(begin, text.size()));
  return parts;
}

Values split_from_right(const Text& text, const Value& separator, int64_t limit) {
  Values parts = split(reversed(text), separator.is_given() ? Value(reversed(separator.text())) : separator, limit);
  std::reverse(parts.begin(), parts.end());
  for (Value& part : parts) part = Value(reversed(part.text()));
  return parts;
}

Values split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Values lines;
  size_t begin = 0;
  for (size_t offset = 0; offset < bytes.size();) {
    const Character character = character_at(bytes, offset);
    const size_t next = offset + (bytes.substr(offset).starts_with("\r\n") ? 2 : character.size);
    if (ends_line(character.code)) {
      lines.emplace_back(text.slice(begin, keep_ends ? next : offset));
      begin = next;
    }
    offset = next;
  }
  if (begin < bytes.size()) lines.emplace_back(text.slice(begin, bytes.size()));
  return lines;
}

Values split_characters(const Text& text) {
  Values characters;
  for (size_t offset = 0; offset < text.size();) {
    const size_t next = offset + character_at(text.view(), offset).size;
    characters.emplace_back(text.slice(offset, next));
    offset = next;
  }
  return characters;
}

Text replace(const Text& text, std::string_view old_part, const Text& new_part, int64_t limit) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit && from <= text.size(); ++count) {
    const size_t found = find_first(text.view(), old_part, from);
    if (found == nowhere) break;
    result.append(text, copied, found);
    result.append(new_part);
    from = copied = found + old_part.size();
    // The empty string is found once before each character, and at the end.
    if (old_part.empty()) from += found < text.size() ? character_at(text.view(), found).size : 1;
  }
  result.append(text, copied, text.size());
  return result;
}

Text repeat(const Text& text, int64_t count) {
  Text result;
  for (; count > 0 && !text.empty(); --count) result.append(text);
  return result;
}

Text change_case(const Text& text, Case wanted) {
  Sandbox::spend_bytes(48 * text.size());  // for the look-ups in Unicode's tables
  Text result;
  bool in_word = false;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text.view(), offset);
    const bool is_upper =
        wanted == Case::upper || (wanted == Case::capitalized && offset == 0) || (wanted == Case::title && !in_word);
    const char32_t changed = is_upper ? to_upper(code) : to_lower(code);
    if (changed == code) {
      result.append(text, offset, offset + size);
    } else {
      result.append(encode_character(changed), text.origin_at(offset));
    }
    in_word = to_upper(code) != to_lower(code);
    offset += size;
  }
  return result;
}

Text escape_html(const Text& text) {
  constexpr std::string_view special = "&<>'\"";
  constexpr std::array entities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Sandbox::spend_bytes(8 * text.size());
  Text result;
  size_t copied = 0;
  for (size_t found = 0; (found = text.view().find_first_of(special, copied)) != nowhere; copied = found + 1) {
    result.append(text, copied, found);
    result.append(entities.at(special.find(text.view()[found])), text.origin_at(found));
  }
  result.append(text, copied, text.size());
  return result;
}

}  // namespace engine::jinja
