#pragma once

#include <functional>
#include <string_view>

#include "core/grammar/characters.hpp"

namespace engine::grammar {

/// A rule for texts, and the least and most characters that those have.
struct TextRule {
  Rule rule = 0;
  uint64_t shortest = 0;
  uint64_t longest = 0;
};

/// The texts in which a regular expression in ECMAScript's syntax finds a match. `spell` gives the rule of one
/// character. Throws bad_input on a mistake, and on look-around, back-references, word boundaries and properties.
TextRule pattern(Grammar& grammar, std::string_view expression, const std::function<Rule(const CharacterSet&)>& spell);

/// The expression for one of JSON Schema's formats, or nothing.
std::string format_pattern(std::string_view name);

}  // namespace engine::grammar
