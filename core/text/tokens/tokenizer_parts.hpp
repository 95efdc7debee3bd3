#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text/tokens/added_tokens.hpp"
#include "core/text/tokens/bpe.hpp"
#include "core/text/tokens/normalizer.hpp"
#include "core/text/tokens/pre_tokenizer.hpp"
#include "core/text/tokens/vocabulary.hpp"

namespace engine {

/// The special tokens round two texts.
struct PairFrame {
  std::vector<Token> before;
  std::vector<Token> between;
  std::vector<Token> after;
  /// How many tokens after the first text type 1 begins, if it does.
  std::optional<size_t> second_begin;
};

/// A tokenizer from either format. The model refers to the vocabulary, so this stays where it was made.
struct TokenizerParts {
  Vocabulary vocabulary;

  // The stages of encoding, in order.
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const WordModel> model;
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  std::optional<PairFrame> pair;

  bool adds_leading_space = false;
  Token bos = no_token;
  Token eos = no_token;
  std::vector<Token> end_tokens;
  std::map<std::string, std::string, std::less<>> chat_templates;

  /// Call it once the pre-tokenizer is complete.
  void set_model(std::unique_ptr<const Bpe> bpe) {
    // SentencePiece takes a whole text as one word. Cut where it is safe, it gives short words that are cached.
    if (const auto pairs = bpe->joined_bytes()) pre_tokenizer.add_cuts_outside(*pairs);
    model = std::move(bpe);
  }
};

void read_gguf_tokenizer(const ModelFiles& files, TokenizerParts& parts);
void read_folder_tokenizer(const ModelFiles& files, TokenizerParts& parts);

}  // namespace engine
