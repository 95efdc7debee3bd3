// GGUF stores a vocabulary, but only a name for the rules that go with it.

#include <array>
#include <cmath>

#include "core/base/error.hpp"
#include "core/formats/model_files.hpp"
#include "core/text/tokens/tokenizer_parts.hpp"
#include "core/text/tokens/word_piece.hpp"

namespace engine {
namespace {

#define CONTRACTION R"((?i:'s|'t|'re|'ve|'m|'ll|'d))"
#define WORD_START R"([^\r\n\p{L}\p{N}]?)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define SPACES R"(|\s*[\r\n]+|\s+(?!\S)|\s+)"

constexpr std::string_view llama3_pattern =
    CONTRACTION "|" WORD_START R"(\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)" SPACES;
constexpr std::string_view qwen2_pattern =
    CONTRACTION "|" WORD_START R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)" SPACES;
constexpr std::string_view qwen35_pattern =
    CONTRACTION "|" WORD_START R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" SPACES;
constexpr std::string_view tekken_pattern =
    WORD_START UPPER "*" LOWER "+|" WORD_START UPPER "+" LOWER R"(*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*)" SPACES;
constexpr std::string_view gpt4o_pattern =
    WORD_START UPPER "*" LOWER "+" CONTRACTION "?|" WORD_START UPPER "+" LOWER "*" CONTRACTION
                     R"(?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*)" SPACES;

/// The rules behind a value of tokenizer.ggml.pre, as the family's tokenizer.json has them.
struct Family {
  std::string_view name;
  std::string_view pattern;
  bool isolates_digits = false;
  bool composes = false;  ///< NFC
  bool ignore_merges = false;
  bool adds_bos = false;  ///< unless the file says otherwise
};

constexpr auto families = std::to_array<Family>({
    {.name = "gpt-2", .pattern = gpt2_pattern},
    {.name = "phi-2", .pattern = gpt2_pattern},
    {.name = "smollm", .pattern = gpt2_pattern, .isolates_digits = true},
    {.name = "starcoder", .pattern = gpt2_pattern, .isolates_digits = true},
    {.name = "refact", .pattern = gpt2_pattern, .isolates_digits = true},
    {.name = "llama-bpe", .pattern = llama3_pattern, .ignore_merges = true, .adds_bos = true},
    {.name = "llama3", .pattern = llama3_pattern, .ignore_merges = true, .adds_bos = true},
    {.name = "llama-v3", .pattern = llama3_pattern, .ignore_merges = true, .adds_bos = true},
    {.name = "smaug-bpe", .pattern = llama3_pattern},
    {.name = "dbrx", .pattern = llama3_pattern},
    {.name = "qwen2", .pattern = qwen2_pattern, .composes = true},
    {.name = "deepseek-r1-qwen", .pattern = qwen2_pattern, .composes = true},
    {.name = "qwen35", .pattern = qwen35_pattern, .composes = true},
    {.name = "tekken", .pattern = tekken_pattern, .ignore_merges = true, .adds_bos = true},
    {.name = "gpt-4o", .pattern = gpt4o_pattern, .ignore_merges = true},
});

const Family& find_family(const Metadata& name) {
  if (!name) name.refuse("is missing, so the way to split text is unknown; convert the model again with a newer tool");
  std::vector<std::string_view> known;
  for (const Family& family : families) {
    if (family.name == name.string()) return family;
    known.push_back(family.name);
  }
  name.refuse(format("is \"{}\", an unknown pre-tokenizer; the known ones are {}", name.string(), join(known)));
}

void require_one_for_each_token(const Metadata& list, size_t tokens) {
  if (list.size() != tokens) list.refuse(format("has {} items for {} tokens", list.size(), tokens));
}

std::vector<TokenKind> read_kinds(const Metadata& types, size_t tokens) {
  // GGUF's types from 0 on: undefined, normal, unknown, control, user-defined, unused, byte.
  using enum TokenKind;
  constexpr std::array by_type{normal, normal, control, control, added, unused, normal};
  std::vector<TokenKind> kinds(tokens, normal);
  if (!types) return kinds;
  require_one_for_each_token(types, tokens);
  size_t index = 0;
  for (const int64_t type : types.integers()) {
    if (type < 0 || type >= std::ssize(by_type)) types.at(index).refuse("is not a known type of token");
    kinds[index++] = by_type[type];
  }
  return kinds;
}

/// GGUF marks the pieces that start a word, where WordPiece marks the others. Older converters left "[unused0]" bare.
std::string word_piece_spelling(std::string_view stored, TokenKind kind) {
  const bool is_bracketed = stored.size() > 2 && stored.starts_with('[') && stored.ends_with(']');
  if (kind == TokenKind::control || is_bracketed) return std::string(stored);
  if (stored.starts_with(space_mark)) return std::string(stored.substr(space_mark.size()));
  return std::string(continuation_mark).append(stored);
}

void read_vocabulary(const Metadata& metadata, Spelling spelling, TokenizerParts& parts) {
  const Metadata list = metadata["tokenizer.ggml.tokens"];
  if (list.size() == 0) list.refuse("is missing or empty");
  limit::require_at_most(list, Vocabulary::max_size, "tokens");
  std::vector<std::string_view> spellings = list.strings();
  std::vector<TokenKind> kinds = read_kinds(metadata["tokenizer.ggml.token_type"], spellings.size());
  std::vector<std::string> respelled(spelling == Spelling::word_piece ? spellings.size() : 0);
  for (size_t i = 0; i < respelled.size(); ++i)
    spellings[i] = respelled[i] = word_piece_spelling(spellings[i], kinds[i]);
  parts.vocabulary = {spellings, std::move(kinds), spelling};

  std::vector<AddedToken> added;
  for (Token token = 0; token < std::ssize(spellings); ++token) {
    const TokenKind kind = parts.vocabulary.kind(token);
    if (kind != TokenKind::added && kind != TokenKind::control) continue;
    added.push_back({std::string(spellings[token]), token, kind == TokenKind::control});
  }
  parts.raw_tokens = AddedTokens(std::move(added));
}

/// Writers put 4294967295 and the like for "none".
Token read_token(const Metadata& id, const Vocabulary& vocabulary) {
  return id && vocabulary.contains(id.integer()) ? static_cast<Token>(id.integer()) : no_token;
}

void read_byte_level(const Metadata& metadata, const Family& family, TokenizerParts& parts) {
  read_vocabulary(metadata, Spelling::byte_level, parts);
  if (family.composes) parts.normalizer.add_unicode_form(UnicodeForm::nfc);
  if (family.isolates_digits) parts.pre_tokenizer.add_split(Pattern::regular(R"(\p{N})"));
  if (metadata["tokenizer.ggml.add_space_prefix"].boolean_or(false)) parts.pre_tokenizer.add_leading_space();
  parts.pre_tokenizer.add_split(Pattern::regular(family.pattern));
  parts.set_model(std::make_unique<Bpe>(parts.vocabulary, metadata["tokenizer.ggml.merges"],
                                        BpeOptions{.ignore_merges = family.ignore_merges}));
}

/// Reads all but the order in which pieces are joined.
BpeOptions read_pieces(const Metadata& metadata, bool prefixes_space, TokenizerParts& parts) {
  read_vocabulary(metadata, Spelling::sentencepiece, parts);
  parts.adds_leading_space = metadata["tokenizer.ggml.add_space_prefix"].boolean_or(prefixes_space);
  if (parts.adds_leading_space) parts.normalizer.add_prefix(" ");
  parts.pre_tokenizer.add_space_marks(MarkPieces::never);
  Token unknown = read_token(metadata["tokenizer.ggml.unknown_token_id"], parts.vocabulary);
  if (unknown == no_token) unknown = parts.vocabulary.find("<unk>");
  return {.unknown = unknown, .fuse_unknown = true, .byte_fallback = true};
}

void read_gemma4(const Metadata& metadata, TokenizerParts& parts) {
  const BpeOptions options = read_pieces(metadata, false, parts);
  parts.set_model(std::make_unique<Bpe>(parts.vocabulary, metadata["tokenizer.ggml.merges"], options));
}

void read_sentencepiece(const Metadata& metadata, TokenizerParts& parts) {
  const BpeOptions options = read_pieces(metadata, true, parts);
  const Metadata list = metadata["tokenizer.ggml.scores"];
  std::vector<float> scores;
  for (const double score : list.reals()) {
    if (std::isnan(score)) list.at(scores.size()).refuse("is not a number");
    scores.push_back(static_cast<float>(score));
  }
  require_one_for_each_token(list, parts.vocabulary.size());
  parts.set_model(std::make_unique<Bpe>(parts.vocabulary, std::move(scores), options));
}

void read_word_piece(const Metadata& metadata, TokenizerParts& parts) {
  read_vocabulary(metadata, Spelling::word_piece, parts);
  const auto special = [&](std::string_view role, std::string_view usual) {
    const Metadata id = metadata[format("tokenizer.ggml.{}_token_id", role)];
    const Token token = id ? read_token(id, parts.vocabulary) : parts.vocabulary.find(usual);
    if (token == no_token) id.refuse("does not name a token, and WordPiece needs it");
    return token;
  };
  // Only recent converters say whether a model is cased, but an uncased one has no use for a capital letter.
  const bool is_cased = parts.vocabulary.find("A") != no_token;
  const bool lowers_case = metadata["tokenizer.ggml.normalizer.lowercase"].boolean_or(!is_cased);
  const bool strips_accents = metadata["tokenizer.ggml.normalizer.strip_accents"].boolean_or(lowers_case);
  parts.normalizer.add_bert_rules({.strips_accents = strips_accents, .lowers_case = lowers_case});
  parts.pre_tokenizer.add_bert_split();
  parts.adds_leading_space = true;
  parts.model =
      std::make_unique<WordPiece>(parts.vocabulary, special("unknown", "[UNK]"), WordPiece::usual_max_characters);
  parts.prefix = {special(metadata["tokenizer.ggml.cls_token_id"] ? "cls" : "bos", "[CLS]")};
  parts.suffix = {special("seperator", "[SEP]")};  // so GGUF spells it
  parts.pair = {parts.prefix, parts.suffix, parts.suffix, 1};
}

void read_special_tokens(const Metadata& metadata, bool adds_bos, TokenizerParts& parts) {
  const auto token = [&](std::string_view role) {
    return read_token(metadata[format("tokenizer.ggml.{}_token_id", role)], parts.vocabulary);
  };
  const auto added = [&](std::string_view role, bool by_default) {
    const Metadata flag = metadata[format("tokenizer.ggml.add_{}_token", role)];
    if (token(role) != no_token) return std::vector<Token>(flag.boolean_or(by_default) ? 1 : 0, token(role));
    if (flag.boolean_or(false)) flag.refuse("is set, but the vocabulary has no such token");
    return std::vector<Token>();
  };
  parts.bos = token("bos");
  parts.eos = token("eos");
  parts.prefix = added("bos", adds_bos);
  parts.suffix = added("eos", false);
  parts.end_tokens = {token("eot"), token("eom")};
}

void read_chat_templates(const Metadata& metadata, TokenizerParts& parts) {
  constexpr std::string_view named = "tokenizer.chat_template.";
  if (const Metadata main = metadata["tokenizer.chat_template"]) parts.chat_templates["default"] = main.string();
  for (size_t index = 0; index < metadata.size(); ++index) {
    const std::string_view key = metadata.key_at(index);
    if (key.starts_with(named)) parts.chat_templates.emplace(key.substr(named.size()), metadata.at(index).string());
  }
}

}  // namespace

void read_gguf_tokenizer(const ModelFiles& files, TokenizerParts& parts) {
  const Metadata& metadata = files.metadata();
  const Metadata model = metadata["tokenizer.ggml.model"];
  const std::string_view name = model.string_or("none");
  if (name == "none" || name == "no_vocab") bad_input("{} has no tokenizer", files.path().string());
  if (name == "gpt2") {
    const Family& family = find_family(metadata["tokenizer.ggml.pre"]);
    read_byte_level(metadata, family, parts);
    read_special_tokens(metadata, family.adds_bos, parts);
  } else if (name == "llama") {
    read_sentencepiece(metadata, parts);
    read_special_tokens(metadata, true, parts);
  } else if (name == "gemma4") {
    read_gemma4(metadata, parts);
    read_special_tokens(metadata, true, parts);
  } else if (name == "bert") {
    read_word_piece(metadata, parts);
  } else {
    model.refuse(
        format("is \"{}\"; the supported tokenizers are gpt2 (byte-level BPE), llama (SentencePiece), gemma4 and "
               "bert (WordPiece)",
               name));
  }
  read_chat_templates(metadata, parts);
}

}  // namespace engine
