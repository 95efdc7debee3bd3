#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "core/grammar/budget.hpp"
#include "core/grammar/pattern.hpp"

namespace engine::grammar {

/// The texts that meet several conditions at once, which a grammar cannot say but an automaton can.
class Intersection {
 public:
  explicit Intersection(Budget& budget) : budget_(budget) {}

  /// Throws as `pattern` does. The rules of the result are of no use to the caller.
  Pattern require(std::string_view expression);
  /// Texts must not contain this one, which is ASCII.
  void exclude(std::string_view text);

  /// Whether any of the required expressions could match the character.
  bool mentions(int32_t code) const;

  /// Call it once. Throws bad_input if the automaton is too large.
  Rule rule(Grammar& grammar, const Spelling& spell, CountRange length);

 private:
  struct Atom {
    CharacterSet set;
    Rule rule;
    bool is_required;
  };

  Rule atom(const CharacterSet& set, bool is_required);
  std::vector<CharacterSet> define_atoms();

  Budget& budget_;
  Grammar expressions_;  // its bytes are the numbers of classes of characters
  std::vector<Atom> atoms_;
  std::vector<Condition> conditions_;
};

}  // namespace engine::grammar
