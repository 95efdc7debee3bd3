#include "core/text/tokens/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

/// Bytes that print in Latin-1 stand for themselves, and the other 68 take the codes from 256 on.
struct ByteAlphabet {
  std::array<int16_t, 256> code_of_byte{};
  std::array<int16_t, 256 + 68> byte_of_code{};

  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    int16_t spare = 256;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = prints ? byte : spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet alphabet;

void append_byte_level(std::string& bytes, std::string_view spelling) {
  const size_t start = bytes.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto [code, size] = utf8::first(rest);
    if (code < 0 || code >= std::ssize(alphabet.byte_of_code) || alphabet.byte_of_code[code] < 0) {
      bytes.replace(start, std::string::npos, spelling);  // it is not written in the alphabet, so it means itself
      return;
    }
    bytes += static_cast<char>(alphabet.byte_of_code[code]);
    rest.remove_prefix(size);
  }
}

void append_sentencepiece(std::string& bytes, std::string_view spelling) {
  if (uint8_t byte = 0; spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>') &&
                        std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) {
    bytes += static_cast<char>(byte);
    return;
  }
  while (!spelling.empty()) {
    const bool is_space = spelling.starts_with(space_mark);
    bytes += is_space ? ' ' : spelling.front();
    spelling.remove_prefix(is_space ? space_mark.size() : 1);
  }
}

void append_word_piece(std::string& bytes, std::string_view spelling) {
  if (spelling.starts_with(continuation_mark)) {
    spelling.remove_prefix(continuation_mark.size());
  } else if (spelling.find_first_of(".,?!") != 0) {
    bytes += ' ';
  }
  bytes += spelling;
}

}  // namespace

Vocabulary::Vocabulary(std::span<const std::string_view> spellings, std::vector<TokenKind> kinds, Spelling spelling)
    : style_(spelling), kinds_(std::move(kinds)), slots_(std::bit_ceil(2 * spellings.size() + 1)) {
  size_t total_bytes = 0;
  for (size_t token = 0; token < spellings.size(); ++token) {
    if (spellings[token].size() > max_token_bytes) {
      bad_input("the tokenizer's token {} is longer than the limit of {} bytes", token, max_token_bytes);
    }
    total_bytes += spellings[token].size();
  }
  spellings_.text.reserve(total_bytes);
  bytes_.text.reserve(total_bytes + spellings.size());  // WordPiece adds a space

  for (Token token = 0; token < std::ssize(spellings); ++token) {
    const std::string_view text = spellings[token];
    spellings_.text += text;
    spellings_.end_string();

    const TokenKind kind = kinds_[token];
    if (kind == TokenKind::control || (kind == TokenKind::added && style_ == Spelling::byte_level)) {
      bytes_.text += text;
    } else if (kind != TokenKind::unused && style_ == Spelling::word_piece) {
      append_word_piece(bytes_.text, text);
    } else if (kind != TokenKind::unused) {
      (style_ == Spelling::byte_level ? append_byte_level : append_sentencepiece)(bytes_.text, text);
    }
    bytes_.end_string();
  }
  index_spellings();
}

void Vocabulary::index_spellings() {
  constexpr size_t lookahead = 16;  // about as many cache misses as a core keeps in flight
  std::vector<uint32_t> hashes(size() + lookahead);
  for (size_t token = 0; token < size(); ++token) hashes[token] = hash(spellings_[token]);
  for (Token token = 0; token < std::ssize(kinds_); ++token) {
    __builtin_prefetch(&home_slot(hashes[token + lookahead]));
    Slot& slot = slots_[find_slot(spellings_[token], hashes[token])];
    if (slot.token == no_token && !spellings_[token].empty()) slot = {hashes[token], token};
  }
}

std::vector<Token> Vocabulary::find_all(std::span<const std::string_view> spellings) const {
  // A lookup reads a slot, the bounds of a string and its text, each found through the last. So does each pass.
  std::vector<uint32_t> hashes(spellings.size());
  std::vector<Token> tokens(spellings.size());
  for (size_t index = 0; index < spellings.size(); ++index) {
    hashes[index] = hash(spellings[index]);
    __builtin_prefetch(&home_slot(hashes[index]));
  }
  for (size_t index = 0; index < spellings.size(); ++index) {
    const Slot& home = home_slot(hashes[index]);
    const Slot& likely = home.hash == hashes[index] ? home : home_slot(hashes[index] + 1);
    tokens[index] = std::max(likely.token, 0);
    __builtin_prefetch(&spellings_.bounds[tokens[index]]);
  }
  for (const Token likely : tokens) __builtin_prefetch(spellings_.text.data() + spellings_.bounds[likely]);
  for (size_t index = 0; index < spellings.size(); ++index) {
    tokens[index] = slots_[find_slot(spellings[index], hashes[index])].token;
  }
  return tokens;
}

size_t Vocabulary::find_slot(std::string_view spelling, uint32_t hashed) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hashed & mask;; index = (index + 1) & mask) {
    const Slot slot = slots_[index];
    if (slot.token == no_token || (slot.hash == hashed && spellings_[slot.token] == spelling)) return index;
  }
}

Token Vocabulary::find_byte(uint8_t byte) const {
  if (style_ == Spelling::sentencepiece) return find(format("<0x{:02X}>", byte));
  return find(spell_bytes(std::string(1, static_cast<char>(byte))));
}

std::string Vocabulary::spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) utf8::append(spelling, alphabet.code_of_byte[static_cast<uint8_t>(byte)]);
  return spelling;
}

}  // namespace engine
