#pragma once

#include <list>
#include <span>
#include <vector>

#include "core/runtime/sequence_state.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

uint32_t common_prefix(std::span<const Token> left, std::span<const Token> right);

/// The best start for a prompt among the sequences considered.
struct PrefixMatch {
  const SequenceState* state = nullptr;
  uint32_t tokens = 0;  ///< that need not be computed
  uint32_t common = 0;  ///< the longest common prefix with any of them, whether or not its state was kept

  /// Returns whether this one is the best so far.
  bool consider(const SequenceState& other, uint32_t common_tokens);
};

/// Keeps the state of finished sequences, so that a later one need not compute the tokens that it starts with.
class PrefixCache {
 public:
  struct Entry {
    std::vector<Token> tokens;
    SequenceState state;
  };

  /// `capacity` counts sequences.
  explicit PrefixCache(size_t capacity) : capacity_(capacity) {}

  /// The state is that of exactly these tokens.
  void insert(std::vector<Token> tokens, SequenceState state);

  /// The match counts as used, and is valid until the cache next loses or gains a sequence.
  PrefixMatch find(std::span<const Token> tokens);

  /// Lets go of a spare page or checkpoint in a pool, from the sequence that has gone unused longest.
  bool shed(size_t pool);

  /// Forgets the sequence that has gone unused longest. Returns false if there was none.
  bool evict();

  const std::list<Entry>& entries() const { return entries_; }

 private:
  size_t capacity_;
  std::list<Entry> entries_;  // the latest to be used comes first
};

}  // namespace engine
