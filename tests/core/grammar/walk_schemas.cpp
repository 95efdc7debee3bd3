// walk_schemas VOCABULARY SCHEMAS.json SEEDS [--check]
//
// For each schema of a JSON object and each seed, draws allowed tokens at random until an end token comes, and prints
// the text and what its masks cost as a line of JSON. Every run starts with nothing cached, as a request does. --check
// compares each mask with the one that trying every token gives.
#include <algorithm>
#include <bit>
#include <ctime>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

#include "core/base/error.hpp"
#include "core/formats/model_files.hpp"
#include "core/grammar/matcher.hpp"
#include "core/grammar/schema.hpp"

namespace {

using namespace engine;
using namespace engine::grammar;

constexpr size_t max_tokens = 2000;

bool allows(std::span<const uint32_t> mask, Token token) { return (mask[token / 32] >> token % 32 & 1) != 0; }

void check(std::span<const uint32_t> mask, const Grammar& grammar, const Tokenizer& tokenizer, std::string_view text) {
  Automaton automaton(grammar);
  const State state = automaton.next(automaton.start(), text);
  for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
    const std::string bytes = marked_bytes(tokenizer, token);
    const bool fits = tokenizer.is_end(token) ? automaton.accepts(state)
                                              : !bytes.empty() && automaton.next(state, bytes) != Automaton::dead;
    if (fits != allows(mask, token)) fail("after '{}', the mask is wrong about token {}", text, token);
  }
}

// One draw in four prefers a token that closes something, so strings are a few tokens long. Short strings are the
// costly ones, since a long one finds its mask cached.
Token draw(std::span<const uint32_t> mask, const Tokenizer& tokenizer, std::span<const Token> closers,
           std::mt19937& random) {
  std::vector<Token> allowed;
  if (random() % 4 == 0)
    std::ranges::copy_if(closers, std::back_inserter(allowed), [&](Token token) { return allows(mask, token); });
  const bool is_closing = !allowed.empty();
  for (size_t word = 0; word < mask.size() && !is_closing; ++word) {
    for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      allowed.push_back(static_cast<Token>(32 * word + std::countr_zero(bits)));
    }
  }
  const Token token = allowed.at(random() % allowed.size());
  if (static_cast<size_t>(token) >= tokenizer.size()) fail("the mask allows token {}, which does not exist", token);
  return token;
}

void walk(const std::vector<std::string>& arguments) {
  const Tokenizer tokenizer = Tokenizer::load(ModelFiles::open(arguments.at(0)));
  const auto trie = std::make_shared<TokenTrie>(tokenizer, tokenizer.size());
  std::vector<Token> closers;
  for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (tokenizer.is_end(token) || bytes == "\"" || bytes == "\"," || bytes == "]" || bytes == "}")
      closers.push_back(token);
  }
  std::ostringstream file;
  file << std::ifstream(arguments.at(1)).rdbuf();

  for (const JsonValue& entry : JsonValue::parse(file.str(), "the file").members()) {
    const auto grammar = std::make_shared<Grammar>();
    Budget budget;
    grammar->start_with(schema_rule(*grammar, budget, JsonValue::parse(entry.json().text(), entry.key())));
    for (int seed = 0; seed < std::stoi(arguments.at(2)); ++seed) {
      std::mt19937 random(seed);
      Matcher matcher(grammar, trie);
      std::string text;
      std::vector<double> milliseconds;
      bool finished = false;
      while (!finished && milliseconds.size() < max_tokens) {
        const std::clock_t start = std::clock();
        const std::span<const uint32_t> mask = matcher.mask();
        milliseconds.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
        if (arguments.size() > 3) check(mask, *grammar, tokenizer, text);
        const Token token = draw(mask, tokenizer, closers, random);
        matcher.accept(token);
        finished = tokenizer.is_end(token);
        if (!finished) text += tokenizer.bytes(token);
      }
      const Json line = Json::object()
                            .set("schema", entry.key())
                            .set("text", text)
                            .set("finished", finished)
                            .set("milliseconds", milliseconds);
      std::cout << line.text() << '\n';
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    walk({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
