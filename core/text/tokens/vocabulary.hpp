#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/limits.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

inline constexpr Token no_token = -1;

/// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

/// What WordPiece writes before a token that does not start a word.
inline constexpr std::string_view continuation_mark = "##";

enum class TokenKind : uint8_t {
  normal,
  added,    ///< Found in the text before it is split, like <think>.
  control,  ///< The same, but only where special tokens are parsed.
  unused,
};

/// How a vocabulary writes the bytes of its normal tokens.
enum class Spelling : uint8_t {
  byte_level,     ///< Each byte as a printable character, so that a space is Ġ.
  sentencepiece,  ///< As text, with ▁ for a space, and <0x0A> for a single byte.
  word_piece,     ///< As text that follows a space, unless it has the continuation mark.
};

/// The tokens by id and by spelling.
class Vocabulary {
 public:
  static constexpr int64_t max_size = limit::tokens;
  /// It bounds the work at each position of a text.
  static constexpr size_t max_token_bytes = 1024;

  Vocabulary() = default;
  /// Throws bad_input if a spelling is too long.
  Vocabulary(std::span<const std::string_view> spellings, std::vector<TokenKind> kinds, Spelling spelling);

  size_t size() const { return kinds_.size(); }
  bool contains(int64_t token) const { return token >= 0 && token < std::ssize(kinds_); }
  Spelling style() const { return style_; }

  TokenKind kind(Token token) const { return kinds_[token]; }
  std::string_view spelling(Token token) const { return spellings_[token]; }
  std::string_view bytes(Token token) const { return bytes_[token]; }

  /// The lowest id with this spelling, or no_token.
  Token find(std::string_view spelling) const { return slots_[find_slot(spelling, hash(spelling))].token; }
  /// find() for a few hundred spellings, several times as fast because their cache misses overlap.
  std::vector<Token> find_all(std::span<const std::string_view> spellings) const;
  /// The token of one byte, or no_token.
  Token find_byte(uint8_t byte) const;

  /// How a byte-level vocabulary spells these bytes.
  static std::string spell_bytes(std::string_view bytes);

 private:
  /// Strings end to end: a std::string for each would double the time to open a model.
  struct StringList {
    std::string text;
    std::vector<size_t> bounds{0};

    void end_string() { bounds.push_back(text.size()); }
    std::string_view operator[](size_t index) const {
      return {text.data() + bounds[index], bounds[index + 1] - bounds[index]};
    }
  };

  struct Slot {
    uint32_t hash = 0;
    Token token = no_token;
  };

  static uint32_t hash(std::string_view text) { return static_cast<uint32_t>(std::hash<std::string_view>()(text)); }
  const Slot& home_slot(uint32_t hashed) const { return slots_[hashed & (slots_.size() - 1)]; }
  void index_spellings();
  size_t find_slot(std::string_view spelling, uint32_t hashed) const;

  Spelling style_ = Spelling::byte_level;
  std::vector<TokenKind> kinds_;
  StringList spellings_;
  StringList bytes_;
  std::vector<Slot> slots_{1};  // open addressing, at most half full
};

}  // namespace engine
