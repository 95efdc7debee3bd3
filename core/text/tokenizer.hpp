#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/text_span.hpp"

namespace engine {

class ModelFiles;
struct TokenizerParts;

using Token = int32_t;

struct EncodeOptions {
  /// Surround the text with the tokens that the model asks for, such as BOS. A chat template writes its own.
  bool add_special = true;
  /// Turn the text of a special token into that token.
  bool parse_special = true;
  /// Byte ranges, in order and not overlapping, that no special token may touch: there its text stays text.
  std::span<const TextSpan> literal_spans;
};

/// Two texts in one sequence, as a reranker reads them.
struct TokenPair {
  std::vector<Token> tokens;
  /// The tokens from here on are of type 1, and those before of type 0. It may be the end.
  size_t second_begin = 0;
};

/// Text to token ids and back. Copies share the vocabulary, need no ModelFiles, and are safe to use from any thread.
class Tokenizer {
 public:
  /// Throws bad_input if the model has no tokenizer or one with a part that is not supported.
  static Tokenizer load(const ModelFiles& files);

  /// Throws bad_input, with the offset, if the text is not UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// With the special tokens that the model puts round and between the two. Throws bad_input if it names none.
  TokenPair encode_pair(std::string_view first, std::string_view second) const;
  /// The text of a whole sequence, without control tokens.
  std::string decode(std::span<const Token> tokens) const;

  /// The number of ids. A model may have more rows of logits than this; those ids have no bytes.
  size_t size() const;
  /// What the token stands for, which may be part of a character. A control token gives its own text.
  std::string_view bytes(Token token) const;
  bool is_control(Token token) const;
  /// The id of a token as the vocabulary spells it, such as "<|im_end|>".
  std::optional<Token> find(std::string_view spelling) const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  /// Empty if there is no such token.
  std::string_view bos_text() const;
  std::string_view eos_text() const;
  /// Whether `add_special` puts BOS first.
  bool adds_bos() const;

  /// The tokens that end generation, in order of id: end of text, of turn and of message.
  std::span<const Token> end_tokens() const;
  bool is_end(Token token) const;

  /// The Jinja source of the model's chat template, or of a named variant such as "tool_use". Empty if it has none.
  std::string_view chat_template(std::string_view name = "default") const;

 private:
  friend class StreamDecoder;
  explicit Tokenizer(std::shared_ptr<const TokenizerParts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const TokenizerParts> parts_;
};

struct DecodeOptions {
  /// The tokens begin a text, so the space that SentencePiece puts before its first word is dropped.
  bool starts_text = false;
  /// Write control tokens, which are otherwise left out.
  bool show_control = false;
};

/// Turns tokens into text as they come. It emits only whole UTF-8 characters, and U+FFFD for bytes that form none.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options = {});

  /// The text that this token completes, which may be empty.
  std::string push(Token token);
  /// U+FFFD if the tokens ended within a character, otherwise nothing.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool show_control_;
  bool drop_space_;
  std::string pending_;
};

}  // namespace engine
