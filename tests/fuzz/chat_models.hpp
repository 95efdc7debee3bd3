// What the targets for schemas, tool calls and requests share: a small vocabulary, and a model that draws at random.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/formats/model_files.hpp"
#include "core/grammar/matcher.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gguf_builder.hpp"

namespace engine::fuzz {

/// Of tests/fixtures/chat_templates: one for each format of tool calls.
inline constexpr std::array template_names = {"qwen_json",     "qwen_xml", "llama",  "mistral_list",
                                              "mistral_named", "gemma",    "harmony"};

inline constexpr Token end_token = 256;

/// The first is an end token. Without the last, <|end|> would be one too.
inline constexpr std::array control_tokens = {
    "</s>",        "<|python_tag|>", "[TOOL_CALLS]", "[CALL_ID]",    "[ARGS]",           "[THINK]",   "[/THINK]",
    "<|channel>",  "<channel|>",     "<|tool_call>", "<tool_call|>", "<|\"|>",           "<|start|>", "<|channel|>",
    "<|message|>", "<|constrain|>",  "<|end|>",      "<|im_start|>", "<|tool_response>", "<|return|>"};

/// Among them are some that straddle the parts of a value, and some that end within a marker.
inline constexpr std::array words = {"<think>", "</think>", "<tool_call>", "</tool_call>", "\n</parameter>\n",
                                     "</",      "\",\"",    "\":",         "\"}",          "\"]",
                                     "{\"",     "},",       "\\n",         "\\u00",        "12",
                                     "0.",      "the",      "é猫",         "true",         "ll",
                                     "\n\n",    "<|end|>!"};

/// Tokens 0 to 255 are the bytes.
inline Tokenizer make_tokenizer(std::string_view template_name) {
  std::vector<std::string> spellings;
  spellings.reserve(256 + control_tokens.size() + words.size());
  for (int byte = 0; byte < 256; ++byte) spellings.push_back(format("<0x{:02X}>", byte));
  std::vector<int32_t> types(spellings.size(), 6);
  spellings.insert(spellings.end(), control_tokens.begin(), control_tokens.end());
  types.resize(spellings.size(), 3);
  spellings.insert(spellings.end(), words.begin(), words.end());
  types.resize(spellings.size(), 4);

  const auto source = testing::source_folder() / "tests/fixtures/chat_templates" / format("{}.jinja", template_name);
  testing::GgufBuilder file;
  file.string("tokenizer.ggml.model", "llama")
      .strings("tokenizer.ggml.tokens", spellings)
      .integers("tokenizer.ggml.token_type", types)
      .raw("tokenizer.ggml.scores", 9,
           testing::GgufBuilder::array_header(6, types.size()) + std::string(sizeof(float) * types.size(), '\0'))
      .integer("tokenizer.ggml.eos_token_id", end_token)
      .boolean("tokenizer.ggml.add_space_prefix", false)
      .string("tokenizer.chat_template", testing::read_file(source));
  const testing::TemporaryFolder folder;
  return Tokenizer::load(ModelFiles::open(folder.write("vocabulary.gguf", file.bytes())));
}

inline bool allows(std::span<const uint32_t> mask, Token token) { return (mask[token / 32] >> token % 32 & 1) != 0; }

/// An allowed token, and every other time one that closes something if there is one, so that most outputs end.
inline Token draw(std::span<const uint32_t> mask, const Tokenizer& tokenizer, std::minstd_rand& random) {
  const auto closes = [&](Token token) {
    const std::string_view bytes = tokenizer.bytes(token);
    return token >= end_token ? bytes.starts_with('<') || bytes.starts_with("\n<") || tokenizer.is_control(token)
                              : token == '"' || token == ']' || token == '}';
  };
  std::vector<Token> allowed;
  for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
    if (allows(mask, token)) allowed.push_back(token);
  }
  if (random() % 2 == 0 && std::ranges::any_of(allowed, closes)) std::erase_if(allowed, std::not_fn(closes));
  return allowed.at(random() % allowed.size());
}

/// So that an input always gets the same draws.
inline std::minstd_rand random_for(std::string_view input) {
  return std::minstd_rand(std::hash<std::string_view>()(input));
}

}  // namespace engine::fuzz
