#pragma once

#include <optional>
#include <string>

#include "core/grammar/constraints.hpp"

namespace engine::grammar {

/// Makes the rules for what stands between a string's quotes.
class StringRules {
 public:
  StringRules(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  /// Within the constraints' lengths, patterns and formats. With a terminator there are no escapes, and the text does
  /// not contain it. Throws bad_input, naming the keyword, if that cannot be enforced.
  Rule characters(const Constraints& constraints, const std::string& terminator);

  Rule any_json_character();

 private:
  Grammar& grammar_;
  Budget& budget_;
  std::optional<Rule> any_json_character_;
};

}  // namespace engine::grammar
