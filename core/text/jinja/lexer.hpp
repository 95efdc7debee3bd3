#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine::jinja {

enum class TokenKind { text, output_begin, block_begin, tag_end, name, string, number, symbol, end };

struct Token {
  TokenKind kind;
  std::string text;  // of a string, without its quotes and escapes
  int line;
};

/// Applies white-space control, with trim_blocks and lstrip_blocks on, and drops comments. The last token is `end`.
std::vector<Token> lex(std::string_view source);

[[noreturn]] void error_at(int line, std::string_view message);

}  // namespace engine::jinja
