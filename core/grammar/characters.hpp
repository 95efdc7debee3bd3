#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/grammar/grammar.hpp"

namespace engine::grammar {

struct CharacterRange {
  int32_t lowest = 0;
  int32_t highest = 0;
};

/// Code points, in any order.
using CharacterSet = std::vector<CharacterRange>;

inline constexpr CharacterRange any_character{0, 0x10FFFF};
inline constexpr CharacterRange surrogates{0xD800, 0xDFFF};

CharacterSet complement(CharacterSet set);
CharacterSet without(const CharacterSet& set, const CharacterSet& removed);

/// One character of the set, in UTF-8.
Rule raw_character(Grammar& grammar, const CharacterSet& set);

/// One character of the set, as a JSON string holds it.
Rule json_character(Grammar& grammar, const CharacterSet& set);

/// Any text that does not contain the marker, which is empty, a control token, or ASCII whose first character does not
/// come again.
Rule text_without(Grammar& grammar, std::string_view marker);

}  // namespace engine::grammar
