#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokenizer.hpp"

namespace engine {

struct AddedToken {
  std::string text;
  Token token = 0;
  bool special = false;
  bool strips_left = false;  ///< It swallows the white space before it.
  bool strips_right = false;
  bool single_word = false;  ///< It does not match next to a letter or digit.
};

/// Finds the tokens that are matched whole in the text, before the rest is split into words.
class AddedTokens {
 public:
  struct Match {
    TextSpan span;
    Token token;
  };

  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);

  bool has_special() const { return has_special_; }

  /// The leftmost match from an offset on, and of those the longest. No special token overlaps a literal span.
  std::optional<Match> find(std::string_view text, size_t from, std::span<const TextSpan> literal_spans) const;

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // sorted by text
  std::bitset<256> first_bytes_;
  bool has_special_ = false;
};

}  // namespace engine
