#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/grammar/characters.hpp"

namespace engine::grammar {

/// A rule for texts, and the least and most characters that those have.
struct TextRule {
  Rule rule = 0;
  uint64_t shortest = 0;
  uint64_t longest = 0;
};

struct Condition {
  Rule rule = 0;
  bool must_match = true;  ///< or must not
};

/// The texts that match the first part and meet all of the second.
struct Pattern {
  TextRule text;
  std::vector<Condition> look_aheads;
};

/// Gives the rule of one character.
using Spelling = std::function<Rule(const CharacterSet&)>;

/// The texts in which a regular expression in ECMAScript's syntax finds a match. Throws bad_input on a mistake, and on
/// back-references, word boundaries, properties, and look-around other than look-ahead directly after a first ^.
Pattern pattern(Grammar& grammar, std::string_view expression, const Spelling& spell);

/// The expression for one of JSON Schema's formats, or nothing.
std::string format_pattern(std::string_view name);

}  // namespace engine::grammar
