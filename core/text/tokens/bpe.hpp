#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "core/formats/metadata.hpp"
#include "core/text/tokens/pre_tokenizer.hpp"
#include "core/text/tokens/vocabulary.hpp"
#include "core/text/tokens/word_model.hpp"

namespace engine {

struct BpeOptions {
  Token unknown = no_token;
  bool fuse_unknown = false;   ///< A run of unknown characters gives one token.
  bool byte_fallback = false;  ///< A character that has no token gives the tokens of its bytes.
  bool ignore_merges = false;  ///< A word that is a token is that token.
};

/// Byte-pair encoding: from single bytes or characters, the best pair of neighbours is joined until none can be.
/// Joining never makes a control token.
class Bpe final : public WordModel {
 public:
  /// The best pair is the first in the list, whose items are "left right" or ["left", "right"].
  Bpe(const Vocabulary& vocabulary, const Metadata& merges, const BpeOptions& options);
  /// SentencePiece's way: the best pair is the one that spells the token with the highest score.
  Bpe(const Vocabulary& vocabulary, std::vector<float> scores, const BpeOptions& options);

  std::string_view append_tokens(std::string_view word, std::vector<Token>& tokens) const override;

  /// Cutting a word between bytes that are not one of these pairs changes no token. Nothing if no cut is safe.
  std::optional<BytePairs> joined_bytes() const;

 private:
  /// Part of a word, in a linked list by index.
  struct Symbol {
    Token token;
    uint32_t begin, end;
    int32_t previous, next;
  };

  struct Merge {
    Token left = no_token, right = no_token, result = no_token;
    float cost = 0;  ///< The lowest goes first.
  };

  void add_merges(const Metadata& merges, size_t first, size_t count);
  size_t home_slot(Token left, Token right) const;
  size_t find_slot(Token left, Token right) const;
  Token find_text_token(std::string_view spelling) const;
  Merge find_merge(std::string_view word, const Symbol& left, const Symbol& right) const;
  bool has_byte_tokens(std::string_view bytes) const;
  std::vector<Symbol> first_symbols(std::string_view word, std::string_view& left_out) const;
  void prefetch_merge(const std::vector<Symbol>& symbols, int32_t left) const;
  static void join_with_next(std::vector<Symbol>& symbols, int32_t index, Token result);
  void join_few(std::string_view word, std::vector<Symbol>& symbols) const;
  void join_many(std::string_view word, std::vector<Symbol>& symbols) const;

  const Vocabulary& vocabulary_;
  BpeOptions options_;
  std::array<Token, 256> byte_tokens_{};
  std::vector<float> scores_;
  std::vector<Merge> merges_;  // open addressing; empty if the scores decide
};

}  // namespace engine
