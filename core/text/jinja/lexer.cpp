#include "core/text/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "core/base/abridged.hpp"
#include "core/base/error.hpp"
#include "core/text/jinja/characters.hpp"

namespace engine::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_byte(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' || is_decimal(byte) ||
         static_cast<unsigned char>(byte) >= 0x80;
}

/// Every line break becomes \n, and a final one is dropped.
std::string normalize(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string result;
  for (size_t index = 0; index < source.size(); ++index) {
    if (!source.substr(index).starts_with("\r\n")) result += source[index] == '\r' ? '\n' : source[index];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    for (size_t tag = 0; (tag = find_tag()) != nowhere;) {
      const char type = rest_[tag + 1];
      read_text_and_opening(tag);
      if (type == '#') {
        skip_comment();
      } else if (type == '{') {
        read_tag(TokenKind::output_begin, "}}");
      } else if (const size_t size = keyword_size(rest_, "raw"); size != nowhere) {
        read_raw(size);
      } else {
        read_tag(TokenKind::block_begin, "%}");
      }
    }
    if (!rest_.empty()) add(TokenKind::text, rest_);
    skip(rest_.size());
    add(TokenKind::end, "");
    return std::move(tokens_);
  }

 private:
  char at(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }
  bool is_sign(size_t offset) const { return at(offset) == '-' || at(offset) == '+'; }
  void add(TokenKind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  void skip(size_t size) {
    if (size == 0) return;
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + size, '\n'));
    at_line_start_ = rest_[size - 1] == '\n';
    rest_.remove_prefix(size);
  }

  size_t find_tag() const {
    size_t brace = rest_.find('{');
    while (brace != nowhere && std::string_view("{%#").find(at(brace + 1)) == nowhere) {
      brace = rest_.find('{', brace + 1);
    }
    return brace;
  }

  void read_text_and_opening(size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    if (at(tag + 2) == '-') {
      text.remove_suffix(trailing_space(text));
    } else if (at(tag + 2) != '+' && at(tag + 1) != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool is_indentation = leading_space(text.substr(line_start)) == text.size() - line_start;
      if (is_indentation && (line_start > 0 || at_line_start_)) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(TokenKind::text, text);
    skip(tag + (is_sign(tag + 2) ? 3 : 2));
  }

  /// Skips the two closing characters, the sign before them, and the white space that they strip.
  void skip_closing(bool trims_line_break) {
    const char sign = at(0);
    skip(is_sign(0) ? 3 : 2);
    if (sign == '-') {
      skip(leading_space(rest_));
    } else if (sign != '+' && trims_line_break && at(0) == '\n') {
      skip(1);
    }
  }

  void skip_comment() {
    const size_t close = rest_.find("#}");
    if (close == nowhere) error_at(line_, "the comment is never closed");
    skip(close > 0 && is_sign(close - 1) ? close - 1 : close);
    skip_closing(true);
  }

  /// If the inside of a block tag is just the keyword, the distance to the tag's closing.
  static size_t keyword_size(std::string_view inside, std::string_view keyword) {
    size_t size = leading_space(inside);
    if (!inside.substr(size).starts_with(keyword)) return nowhere;
    size += keyword.size();
    size += leading_space(inside.substr(size));
    const std::string_view closing = inside.substr(size);
    return closing.starts_with("%}") || closing.starts_with("-%}") || closing.starts_with("+%}") ? size : nowhere;
  }

  void read_raw(size_t opening_size) {
    skip(opening_size);
    skip_closing(false);
    for (size_t tag = rest_.find("{%"); tag != nowhere; tag = rest_.find("{%", tag + 2)) {
      const size_t size = keyword_size(rest_.substr(tag + (is_sign(tag + 2) ? 3 : 2)), "endraw");
      if (size == nowhere) continue;
      read_text_and_opening(tag);
      skip(size);
      return skip_closing(true);
    }
    error_at(line_, "'raw' is never closed; expected 'endraw'");
  }

  void read_tag(TokenKind kind, std::string_view closing) {
    const int first_line = line_;
    const bool is_block = kind == TokenKind::block_begin;
    add(kind, "");
    open_braces_ = 0;
    for (skip(leading_space(rest_)); !rest_.empty(); skip(leading_space(rest_))) {
      const size_t sign = at(0) == '-' || (at(0) == '+' && is_block) ? 1 : 0;
      if ((open_braces_ <= 0 || is_block) && rest_.substr(sign).starts_with(closing)) {
        add(TokenKind::tag_end, closing);
        return skip_closing(is_block);
      }
      read_token();
    }
    error_at(first_line, format("the tag is never closed; expected '{}'", closing));
  }

  void take(TokenKind kind, size_t size) {
    add(kind, rest_.substr(0, size));
    skip(size);
  }

  void read_token() {
    if (at(0) == '"' || at(0) == '\'') return read_string();
    if (is_decimal(at(0))) return take(TokenKind::number, number_size());
    if (is_name_byte(at(0))) {
      return take(TokenKind::name, std::find_if_not(rest_.begin(), rest_.end(), is_name_byte) - rest_.begin());
    }
    for (const std::string_view symbol : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return take(TokenKind::symbol, 2);
    }
    if (std::string_view("+-*/%~<>=()[]{}.,:|").find(at(0)) == nowhere) {
      const bool is_visible = at(0) > ' ' && at(0) <= '~';
      error_at(line_, is_visible ? format("unexpected character '{}'", at(0)) : "unexpected control character");
    }
    if (at(0) == '{') ++open_braces_;
    if (at(0) == '}') --open_braces_;
    take(TokenKind::symbol, 1);
  }

  size_t skip_digits(size_t offset) const {
    while (is_decimal(at(offset)) || (at(offset) == '_' && is_decimal(at(offset + 1)))) ++offset;
    return offset;
  }

  size_t number_size() const {
    size_t size = skip_digits(0);
    // In `rows.0.1` the digits are two indices.
    if (tokens_.back().kind == TokenKind::symbol && tokens_.back().text == ".") return size;
    if (at(size) == '.' && is_decimal(at(size + 1))) size = skip_digits(size + 1);
    const size_t exponent = size + (is_sign(size + 1) ? 2 : 1);
    return (at(size) == 'e' || at(size) == 'E') && is_decimal(at(exponent)) ? skip_digits(exponent) : size;
  }

  void read_string() {
    std::string text;
    size_t offset = 1;
    while (offset < rest_.size() && rest_[offset] != rest_[0]) {
      if (rest_[offset] == '\\') {
        offset += 1 + read_escape(rest_.substr(offset + 1), text);
      } else {
        text += rest_[offset++];
      }
    }
    if (offset >= rest_.size()) error_at(line_, "the string is never closed");
    add(TokenKind::string, text);
    skip(offset + 1);
  }

  /// Decodes what follows a backslash, and gives its size. As in Python, an unknown escape keeps its backslash.
  size_t read_escape(std::string_view escape, std::string& text) const {
    if (escape.empty()) return 0;
    if (escape[0] == '\n') return 1;
    if (const size_t index = std::string_view("\\'\"abfnrtv").find(escape[0]); index != nowhere) {
      text += "\\'\"\a\b\f\n\r\t\v"[index];
      return 1;
    }
    uint32_t code = 0;
    const char* const begin = escape.data();
    const char* end = nullptr;
    if (const size_t index = std::string_view("xuU").find(escape[0]); index != nowhere) {
      const size_t size = 1 + (size_t{2} << index);
      end = std::from_chars(begin + 1, begin + std::min(size, escape.size()), code, 16).ptr;
      if (static_cast<size_t>(end - begin) != size || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
        error_at(line_, format("invalid \\{} escape in a string", escape[0]));
      }
    } else {
      end = std::from_chars(begin, begin + std::min<size_t>(3, escape.size()), code, 8).ptr;
    }
    text += end == begin ? "\\" : encode_character(code);
    return end - begin;
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  int open_braces_ = 0;  // within a dict, "}}" does not close the tag
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source) { return Lexer(normalize(source)).run(); }

void error_at(int line, std::string_view message) { bad_input("chat template, line {}: {}", line, abridged(message)); }

}  // namespace engine::jinja
