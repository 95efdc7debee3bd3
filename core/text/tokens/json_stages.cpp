#include "core/text/tokens/json_stages.hpp"

#include <array>
#include <initializer_list>
#include <utility>

#include "core/base/error.hpp"

namespace engine {
namespace {

constexpr size_t max_steps = 32;
constexpr size_t max_inserted_bytes = 16;
constexpr size_t max_surrounding_tokens = 64;
constexpr size_t max_pattern_bytes = 16384;

void collect_steps(const Metadata& stage, std::string_view list, std::vector<Metadata>& steps) {
  if (!stage) return;
  if (stage["type"].string() != "Sequence") {
    if (steps.size() == max_steps) stage.refuse(format("is past the limit of {} steps", max_steps));
    return steps.push_back(stage);
  }
  limit::require_at_most(stage[list], max_steps, "steps");
  for (const Metadata& step : stage[list].items()) collect_steps(step, list, steps);
}

/// A stage is null, one step, or a Sequence with its steps under the key `list`.
std::vector<Metadata> steps_of(const Metadata& stage, std::string_view list) {
  std::vector<Metadata> steps;
  collect_steps(stage, list, steps);
  return steps;
}

[[noreturn]] void refuse_name(const Metadata& name) {
  name.refuse(format("is \"{}\", which is not supported", name.string()));
}

template <typename Value>
Value choose(const Metadata& name, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  for (const auto& [spelling, value] : choices) {
    if (spelling == name.string()) return value;
  }
  refuse_name(name);
}

std::string read_text(const Metadata& text, size_t max_bytes) {
  if (text.string().size() > max_bytes) text.refuse(format("is longer than the limit of {} bytes", max_bytes));
  return std::string(text.string());
}

Pattern read_pattern(const Metadata& pattern) {
  if (pattern["Regex"]) return Pattern::regular(read_text(pattern["Regex"], max_pattern_bytes));
  return Pattern::literal(read_text(pattern["String"], max_pattern_bytes));
}

Delimiter read_delimiter(const Metadata& behavior) {
  return choose<Delimiter>(behavior, {{"Isolated", Delimiter::isolated},
                                      {"Removed", Delimiter::removed},
                                      {"MergedWithPrevious", Delimiter::merged_with_previous},
                                      {"MergedWithNext", Delimiter::merged_with_next},
                                      {"Contiguous", Delimiter::contiguous}});
}

void read_metaspace(const Metadata& step, TokenizerParts& parts) {
  if (step["replacement"].string() != space_mark) refuse_name(step["replacement"]);
  MarkPieces prefixed = step["add_prefix_space"].boolean_or(true) ? MarkPieces::always : MarkPieces::never;
  if (const Metadata scheme = step["prepend_scheme"]; scheme && prefixed != MarkPieces::never) {
    prefixed = choose<MarkPieces>(
        scheme, {{"always", MarkPieces::always}, {"first", MarkPieces::first}, {"never", MarkPieces::never}});
  }
  parts.adds_leading_space |= prefixed != MarkPieces::never;
  parts.pre_tokenizer.add_space_marks(prefixed);
  if (step["split"].boolean_or(true)) {
    parts.pre_tokenizer.add_split(Pattern::literal(space_mark), Delimiter::merged_with_next);
  }
}

Token read_token(const Metadata& id, const TokenizerParts& parts) {
  return static_cast<Token>(id.integer_in(0, std::ssize(parts.vocabulary) - 1));
}

std::vector<Metadata> surrounding(const Metadata& list) {
  limit::require_at_most(list, max_surrounding_tokens, "tokens");
  return list.items();
}

/// Appends the tokens that a piece of a template stands for.
void read_special(const Metadata& step, const Metadata& piece, const TokenizerParts& parts,
                  std::vector<Token>& tokens) {
  for (const Metadata& id : surrounding(step["special_tokens"][piece["SpecialToken"]["id"].string()]["ids"])) {
    tokens.push_back(read_token(id, parts));
  }
  if (tokens.size() > max_surrounding_tokens) {
    step.refuse(format("adds more than the limit of {} tokens", max_surrounding_tokens));
  }
}

/// Nothing unless A comes before B, and the type is 0 through A and then goes to 1 at most once, by B.
std::optional<PairFrame> read_pair_template(const Metadata& step, const TokenizerParts& parts) {
  PairFrame frame;
  const std::array places{&frame.before, &frame.between, &frame.after};
  size_t texts = 0;
  for (const Metadata& piece : surrounding(step["pair"])) {
    const Metadata text = piece["Sequence"];
    const int64_t type = (text ? text : piece["SpecialToken"])["type_id"].integer_or(0);
    if (type == 1 && texts == 1 && !frame.second_begin) frame.second_begin = frame.between.size();
    if (type != (frame.second_begin ? 1 : 0)) return std::nullopt;
    if (text) {
      if (texts == 2 || text["id"].string() != (texts++ == 0 ? "A" : "B")) return std::nullopt;
      continue;
    }
    read_special(step, piece, parts, *places[texts]);
  }
  return texts == 2 ? std::optional(frame) : std::nullopt;
}

void read_template(const Metadata& step, TokenizerParts& parts) {
  std::vector<Token> before;
  int texts = 0;
  for (const Metadata& piece : surrounding(step["single"])) {
    if (piece["Sequence"]) {
      ++texts;
      continue;
    }
    read_special(step, piece, parts, texts == 0 ? before : parts.suffix);
  }
  if (texts != 1) step["single"].refuse("must hold the text once");
  parts.prefix.insert(parts.prefix.begin(), before.begin(), before.end());
  parts.pair = read_pair_template(step, parts);
}

}  // namespace

void read_normalizer(const Metadata& stage, TokenizerParts& parts) {
  for (const Metadata& step : steps_of(stage, "normalizers")) {
    const std::string_view type = step["type"].string();
    if (type == "Prepend") {
      const std::string prefix = read_text(step["prepend"], max_inserted_bytes);
      parts.adds_leading_space |= prefix == space_mark || prefix == " ";
      parts.normalizer.add_prefix(prefix);
    } else if (type == "BertNormalizer") {
      const bool lowers_case = step["lowercase"].boolean();
      parts.normalizer.add_bert_rules({step["clean_text"].boolean(), step["handle_chinese_chars"].boolean(),
                                       step["strip_accents"].boolean_or(lowers_case), lowers_case});
    } else if (type == "Replace") {
      parts.normalizer.add_replacement(read_pattern(step["pattern"]), read_text(step["content"], max_inserted_bytes));
    } else {
      using enum UnicodeForm;
      parts.normalizer.add_unicode_form(
          choose<UnicodeForm>(step["type"], {{"NFC", nfc}, {"NFD", nfd}, {"NFKC", nfkc}, {"NFKD", nfkd}}));
    }
  }
}

Spelling read_pre_tokenizer(const Metadata& stage, TokenizerParts& parts) {
  Spelling spelling = Spelling::sentencepiece;
  for (const Metadata& step : steps_of(stage, "pretokenizers")) {
    if (spelling == Spelling::byte_level) step.refuse("follows ByteLevel, which is supported only as the last step");
    const std::string_view type = step["type"].string();
    if (type == "ByteLevel") {
      spelling = Spelling::byte_level;
      if (step["add_prefix_space"].boolean()) parts.pre_tokenizer.add_leading_space();
      if (step["use_regex"].boolean_or(true)) parts.pre_tokenizer.add_split(Pattern::regular(gpt2_pattern));
    } else if (type == "Split") {
      parts.pre_tokenizer.add_split(read_pattern(step["pattern"]), read_delimiter(step["behavior"]),
                                    step["invert"].boolean_or(false));
    } else if (type == "Digits") {
      parts.pre_tokenizer.add_split(Pattern::regular(step["individual_digits"].boolean() ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (type == "BertPreTokenizer") {
      parts.pre_tokenizer.add_bert_split();
    } else if (type == "Metaspace") {
      read_metaspace(step, parts);
    } else {
      refuse_name(step["type"]);
    }
  }
  return spelling;
}

bool read_post_processor(const Metadata& stage, TokenizerParts& parts) {
  bool decides = false;
  for (const Metadata& step : steps_of(stage, "processors")) {
    const std::string_view type = step["type"].string();
    if (type == "ByteLevel") continue;  // it only moves offsets
    decides = true;
    if (type == "TemplateProcessing") {
      read_template(step, parts);
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      const Token start = read_token(step["cls"].at(1), parts);
      const Token separator = read_token(step["sep"].at(1), parts);
      parts.prefix.insert(parts.prefix.begin(), start);
      parts.suffix.push_back(separator);
      parts.pair = type == "BertProcessing" ? PairFrame{{start}, {separator}, {separator}, 1}
                                            : PairFrame{{start}, {separator, separator}, {separator}, std::nullopt};
    } else {
      refuse_name(step["type"]);
    }
  }
  return decides;
}

void check_decoder(const Metadata& stage) {
  for (const Metadata& step : steps_of(stage, "decoders")) {
    const std::string_view type = step["type"].string();
    const bool about_spaces = (type == "Replace" || type == "Strip") && step["content"].string() == " ";
    if (!about_spaces && type != "ByteLevel" && type != "Metaspace" && type != "ByteFallback" && type != "Fuse" &&
        type != "WordPiece") {
      refuse_name(step["type"]);
    }
  }
}

}  // namespace engine
