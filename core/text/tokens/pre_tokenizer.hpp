#pragma once

#include <bitset>
#include <functional>
#include <string_view>
#include <vector>

#include "core/text/tokens/pattern.hpp"

namespace engine {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of the text that a splitting pattern matches.
enum class Delimiter { isolated, removed, merged_with_previous, merged_with_next, contiguous };

/// Which pieces get a space mark in front if they lack one.
enum class MarkPieces { always, first, never };

/// A set of pairs of adjacent bytes.
using BytePairs = std::bitset<size_t{256} * 256>;
inline size_t byte_pair(char left, char right) {
  return static_cast<uint8_t>(left) * 256 + static_cast<uint8_t>(right);
}

/// Cuts text into words, which no token crosses. Each step that was added cuts the pieces of the one before.
class PreTokenizer {
 public:
  using Visit = std::function<void(std::string_view)>;

  /// With `invert`, the delimiters are the text between the matches.
  void add_split(Pattern pattern, Delimiter delimiter = Delimiter::isolated, bool invert = false);
  /// Drops white space, and makes a word of each punctuation mark.
  void add_bert_split();
  void add_leading_space();
  /// Writes spaces as SentencePiece's mark.
  void add_space_marks(MarkPieces prefixed);
  /// Cuts between any two characters whose facing bytes are not one of these pairs.
  void add_cuts_outside(const BytePairs& joined);

  /// `starts_text` is false after an added token. No word is empty, and each lasts only for its visit.
  void for_each_word(std::string_view text, bool starts_text, const Visit& visit) const;

 private:
  using Step = std::function<void(std::string_view piece, bool starts_text, const Visit& emit)>;
  void run(size_t step, std::string_view piece, bool starts_text, const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace engine
