#include "core/grammar/strings.hpp"

#include "core/grammar/intersection.hpp"
#include "core/grammar/token_trie.hpp"

namespace engine::grammar {
namespace {

std::string expression_of(const JsonValue& keyword) {
  if (keyword.key() == "pattern") return keyword.string();
  std::string expression = format_pattern(keyword.string());
  if (expression.empty()) {
    keyword.reject(format("cannot be enforced: the format {:.40} is not supported", keyword.string()));
  }
  return expression;
}

auto blaming(const JsonValue& keyword, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    keyword.reject(format("cannot be enforced: {}", error.what()));
  }
}

}  // namespace

Rule StringRules::characters(const Constraints& constraints, const std::string& terminator) {
  const Spelling spell = [&](const CharacterSet& set) {
    budget_.spend(set.size());
    return terminator.empty() ? json_character(grammar_, set) : raw_character(grammar_, set);
  };
  const bool could_spell_terminator = !terminator.empty() && terminator[0] != control_begin;
  const auto [least, most] = constraints.length;
  if (constraints.patterns.empty() && !could_spell_terminator) {
    return grammar_.repeat(terminator.empty() ? any_json_character() : spell({any_character}), least, most);
  }
  if (constraints.patterns.empty() && least == 0 && most == unbounded) return text_without(grammar_, terminator);

  Intersection all(budget_);
  if (could_spell_terminator) all.exclude(terminator);
  for (const JsonValue& keyword : constraints.patterns) {
    const std::string expression = expression_of(keyword);
    const Pattern parsed = blaming(keyword, [&] { return all.require(expression); });
    // A pattern that says everything by itself is its own grammar, which takes far less than its automaton may.
    if (constraints.patterns.size() == 1 && parsed.look_aheads.empty() && parsed.text.shortest >= least &&
        parsed.text.longest <= most && !(could_spell_terminator && all.mentions(terminator[0]))) {
      return blaming(keyword, [&] { return pattern(grammar_, expression, spell).text.rule; });
    }
  }
  const JsonValue blamed = constraints.patterns.empty() ? constraints.keyword(least > 0 ? "minLength" : "maxLength")
                                                        : constraints.patterns.back();
  return blaming(blamed, [&] { return all.rule(grammar_, spell, constraints.length); });
}

// With the escapes that nothing needs, since models do write them.
Rule StringRules::any_json_character() {
  if (any_json_character_) return *any_json_character_;
  const Pattern escapes = pattern(grammar_,
                                  R"(^\\(["\\/bfnrt]|u([0-9A-Ca-cE-Fe-f][0-9A-Fa-f]|[Dd][0-7]|)"
                                  R"([Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f])[0-9A-Fa-f]{2})$)",
                                  [&](const CharacterSet& set) { return raw_character(grammar_, set); });
  const Rule plain = raw_character(grammar_, complement({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}));
  return any_json_character_.emplace(grammar_.choice({plain, escapes.text.rule}));
}

}  // namespace engine::grammar
