#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/format.hpp"
#include "core/text/jinja/lexer.hpp"

namespace engine::jinja {

/// The parsers' place in the tokens. A "word" is a name or a symbol.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  const Token& next() { return tokens_[std::min(position_++, tokens_.size() - 1)]; }
  int line() const { return peek().line; }
  size_t position() const { return position_; }

  bool at(TokenKind kind) const { return peek().kind == kind; }

  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == TokenKind::name || token.kind == TokenKind::symbol) && token.text == word;
  }

  bool accept(std::string_view word) {
    if (!at(word)) return false;
    next();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) unexpected(format("'{}'", word));
  }

  const std::string& expect(TokenKind kind, std::string_view description) {
    if (!at(kind)) unexpected(description);
    return next().text;
  }

  /// Whether the name occurs between an earlier position and here.
  bool passed_name(std::string_view name, size_t since) {
    auto& [index, after_latest] = searches_[std::string(name)];
    for (; index < std::min(position_, tokens_.size()); ++index) {
      if (tokens_[index].kind == TokenKind::name && tokens_[index].text == name) after_latest = index + 1;
    }
    return after_latest > since;
  }

  [[noreturn]] void unexpected(std::string_view expected) const {
    const std::string found = at(TokenKind::string) ? "a string" : format("'{}'", peek().text);
    error_at(line(), format("expected {}, found {}", expected, found));
  }

  /// One level of a parser's recursion.
  class Level {
   public:
    explicit Level(TokenStream& stream) : depth_(stream.depth_) {
      if (depth_ == max_depth) error_at(stream.line(), format("nested deeper than the limit of {}", max_depth));
      ++depth_;
    }
    ~Level() { --depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    static constexpr int max_depth = 100;
    int& depth_;
  };

 private:
  /// How far the search for a name has come, so that nested macros do not repeat it.
  struct Search {
    size_t index = 0;
    size_t after_latest = 0;
  };

  std::vector<Token> tokens_;
  std::map<std::string, Search> searches_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace engine::jinja
