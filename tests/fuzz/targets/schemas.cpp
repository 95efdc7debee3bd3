// A JSON Schema or, if it does not start with a brace, a pattern.
#include "core/grammar/schema.hpp"
#include "tests/fuzz/chat_models.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

using namespace grammar;

constexpr int max_tokens = 48;

void check_against_each_token(std::span<const uint32_t> mask, const Grammar& grammar, const Tokenizer& tokenizer,
                              std::string_view text) {
  Automaton automaton(grammar);
  const State state = automaton.next(automaton.start(), text);
  for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
    const bool fits = tokenizer.is_end(token)
                          ? automaton.accepts(state)
                          : automaton.next(state, marked_bytes(tokenizer, token)) != Automaton::dead;
    check(fits == allows(mask, token), "a mask allows the tokens that the grammar does, and there is one");
  }
}

void walk(std::string_view input) {
  static const Tokenizer tokenizer = make_tokenizer(template_names[0]);
  static const auto trie = std::make_shared<TokenTrie>(tokenizer, tokenizer.size());
  const std::string text_of_schema =
      input.starts_with('{') ? std::string(input) : Json::object().set("type", "string").set("pattern", input).text();
  const auto grammar = std::make_shared<Grammar>();
  Budget budget;
  if (!grammar->start_with(schema_rule(*grammar, budget, JsonValue::parse(text_of_schema, "the schema")))) return;

  std::minstd_rand random = random_for(input);
  const auto checked_step = static_cast<int>(random() % 16);
  Matcher matcher(grammar, trie);
  std::string text;
  for (int step = 0; step < max_tokens; ++step) {
    if (step == checked_step) check_against_each_token(matcher.mask(), *grammar, tokenizer, text);
    const Token token = draw(matcher.mask(), tokenizer, random);
    if (tokenizer.is_end(token)) {
      matcher.require_complete();
      return check(!JsonValue::try_parse(text).is(JsonValue::Kind::absent), "a finished answer is JSON");
    }
    matcher.accept(token);
    text += tokenizer.bytes(token);
  }
}

const Target target("schemas", walk);

}  // namespace
}  // namespace engine::fuzz
