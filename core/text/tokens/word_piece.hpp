#pragma once

#include "core/text/tokens/vocabulary.hpp"
#include "core/text/tokens/word_model.hpp"

namespace engine {

/// BERT's way: the longest token that starts the word, then the longest that continues it, and so on. A word that
/// cannot be spelled to its end, or that has too many characters, is one unknown token.
class WordPiece final : public WordModel {
 public:
  static constexpr size_t usual_max_characters = 100;

  WordPiece(const Vocabulary& vocabulary, Token unknown, size_t max_characters);

  std::string_view append_tokens(std::string_view word, std::vector<Token>& tokens) const override;

 private:
  bool append_pieces(std::string_view word, std::vector<Token>& tokens) const;

  const Vocabulary& vocabulary_;
  Token unknown_;
  size_t max_characters_;
  size_t longest_spelling_ = 0;
};

}  // namespace engine
