#include "core/text/tokens/word_piece.hpp"

#include <algorithm>

#include "core/base/utf8.hpp"

namespace engine {

WordPiece::WordPiece(const Vocabulary& vocabulary, Token unknown, size_t max_characters)
    : vocabulary_(vocabulary), unknown_(unknown), max_characters_(max_characters) {
  for (Token token = 0; token < std::ssize(vocabulary); ++token) {
    longest_spelling_ = std::max(longest_spelling_, vocabulary.spelling(token).size());
  }
}

bool WordPiece::append_pieces(std::string_view word, std::vector<Token>& tokens) const {
  std::string spelling;
  for (std::string_view mark; !word.empty(); mark = continuation_mark) {
    spelling.assign(mark).append(word.substr(0, longest_spelling_));
    size_t length = spelling.size() - mark.size();
    for (; length > 0; --length) {
      if (length < word.size() && utf8::is_continuation(word[length])) continue;
      const Token token = vocabulary_.find(std::string_view(spelling).substr(0, mark.size() + length));
      if (token == no_token || vocabulary_.kind(token) == TokenKind::control) continue;
      tokens.push_back(token);
      break;
    }
    if (length == 0) return false;
    word.remove_prefix(length);
  }
  return true;
}

std::string_view WordPiece::append_tokens(std::string_view word, std::vector<Token>& tokens) const {
  const size_t start = tokens.size();
  const size_t characters = word.size() - std::ranges::count_if(word, utf8::is_continuation);
  if (characters > max_characters_ || !append_pieces(word, tokens)) {
    tokens.resize(start);
    tokens.push_back(unknown_);
  }
  return {};
}

}  // namespace engine
