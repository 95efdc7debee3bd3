#pragma once

#include <list>
#include <span>
#include <vector>

#include "core/runtime/page_pool.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

/// Keeps the pages of finished sequences, so that a later one need not compute the tokens that it starts with.
class PrefixCache {
 public:
  struct Match {
    uint32_t tokens = 0;
    const PageTable* table = nullptr;  ///< valid until the cache changes
  };

  /// `capacity` counts sequences.
  explicit PrefixCache(size_t capacity) : capacity_(capacity) {}

  /// The table holds the keys and values of exactly these tokens.
  void insert(std::vector<Token> tokens, PageTable table);

  /// The kept sequence that has the longest prefix in common with these tokens.
  Match find(std::span<const Token> tokens) const;

  /// Forgets the oldest sequence. Returns false if there was none.
  bool evict();

 private:
  struct Entry {
    std::vector<Token> tokens;
    PageTable table;
  };

  size_t capacity_;
  std::list<Entry> entries_;  // newest first
};

}  // namespace engine
