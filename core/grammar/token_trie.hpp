#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokenizer.hpp"

namespace engine::grammar {

/// Grammars and parsers see a control token as its spelling between two bytes that UTF-8 never has, so that no text
/// can pass for one.
inline constexpr char control_begin = '\xFF';
inline constexpr char control_end = '\xFE';

/// What a token adds to such a marked text.
std::string marked_bytes(const Tokenizer& tokenizer, Token token);

/// A vocabulary arranged for computing masks. Building it takes about 0.1 s for 150,000 tokens.
class TokenTrie {
 public:
  /// Most tokens are plain: whole characters, none of which JSON escapes. Where a grammar takes any run of plain
  /// characters of some length, those up to that length are allowed at one stroke.
  static constexpr uint8_t longest_plain = 24;

  /// In depth-first order.
  struct Node {
    uint32_t after_subtree = 0;
    uint32_t first_token = 0;  ///< the tokens that end here go up to the next node's first
    uint16_t depth = 0;        ///< from 0
    uint8_t byte = 0;
    uint8_t plain_run = 0;  ///< the run that covers every token in the subtree; over `longest_plain` if none does
  };

  /// `vocabulary_size` is the width of the model's logits.
  TokenTrie(Tokenizer tokenizer, uint32_t vocabulary_size);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  uint32_t vocabulary_size() const { return vocabulary_size_; }
  /// The last one only marks the end.
  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Token> tokens() const { return tokens_; }
  size_t height() const { return height_; }
  /// The mask of the plain tokens with at most this many characters.
  const std::vector<uint32_t>& plain_mask(uint8_t run) const { return plain_masks_[run]; }

 private:
  Tokenizer tokenizer_;
  uint32_t vocabulary_size_;
  std::vector<Node> nodes_;
  std::vector<Token> tokens_;
  size_t height_ = 0;
  std::vector<std::vector<uint32_t>> plain_masks_;
};

}  // namespace engine::grammar
