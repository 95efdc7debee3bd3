#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/grammar/automaton.hpp"
#include "core/grammar/token_trie.hpp"
#include "core/runtime/token_filter.hpp"

namespace engine::grammar {

/// Keeps one answer within a grammar: it allows the tokens that can lead to a match, and an end token after one.
class Matcher : public TokenFilter {
 public:
  Matcher(std::shared_ptr<const Grammar> grammar, std::shared_ptr<const TokenTrie> trie);

  std::span<const uint32_t> mask() override;
  void accept(Token token) override;

  /// For after an end token, which the mask also allows if the vocabulary cannot spell what must follow, or if finding
  /// out what may would hold up the model. Throws then.
  void require_complete() const;

 private:
  struct PlainRun {
    uint8_t length = 0;
    uint8_t limit = 0;  // how far it was explored
  };

  std::vector<uint32_t> compute_mask();
  uint8_t plain_run(State state, uint8_t limit);

  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<const TokenTrie> trie_;
  Automaton automaton_;
  State state_;
  size_t work_limit_ = 0;  // of the automaton, for the mask at hand
  bool has_given_up_ = false;
  std::unordered_map<State, std::vector<uint32_t>> masks_;
  std::unordered_map<State, PlainRun> plain_runs_;
};

}  // namespace engine::grammar
