#include "core/text/tokenizer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "core/base/utf8.hpp"
#include "core/formats/json.hpp"
#include "core/formats/model_files.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/refusal.hpp"

namespace engine::testing {
namespace {

using Tokens = std::vector<Token>;
constexpr EncodeOptions plain{.add_special = false, .parse_special = false};

std::filesystem::path fixture(const std::string& name) { return source_folder() / "tests/fixtures/tokenizers" / name; }
Tokenizer load(const std::filesystem::path& path) { return Tokenizer::load(ModelFiles::open(path)); }

Tokens tokens_of(const Metadata& list) {
  const auto ids = list.integers();
  return {ids.begin(), ids.end()};
}

Tokens listed(std::span<const Token> tokens) { return {tokens.begin(), tokens.end()}; }

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

std::string name_of(const ::testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::replace_if(name.begin(), name.end(), [](char letter) { return letter == '-' || letter == '.'; }, '_');
  return name;
}

class Family : public ::testing::TestWithParam<std::string> {};

TEST_P(Family, GivesTheIdsAndTextOfHuggingFace) {
  const Tokenizer tokenizer = load(fixture(GetParam()));
  const Metadata cases = read_json(fixture(GetParam()).replace_extension() / "expected.json");
  ASSERT_GT(cases.size(), 10U);
  for (const Metadata& each : cases.items()) {
    const std::string_view text = each["text"].string();
    const Tokens ids = tokens_of(each["ids"]);
    if (each["second"]) {
      const TokenPair pair = tokenizer.encode_pair(text, each["second"].string());
      EXPECT_EQ(pair.tokens, ids) << text;
      EXPECT_EQ(pair.second_begin, std::ranges::count(each["types"].integers(), 0)) << text;
      continue;
    }
    EXPECT_EQ(tokenizer.encode(text), ids) << text;
    EXPECT_EQ(tokenizer.encode(text, plain), each["plain"] ? tokens_of(each["plain"]) : ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), each["decoded"].string_or(text));
  }
}

INSTANTIATE_TEST_SUITE_P(Generated, Family,
                         ::testing::ValuesIn(std::vector<std::string>{"gpt-2",
                                                                      "gpt-2.gguf",
                                                                      "smollm",
                                                                      "smollm.gguf",
                                                                      "llama-bpe",
                                                                      "llama-bpe.gguf",
                                                                      "qwen2",
                                                                      "qwen2.gguf",
                                                                      "qwen35",
                                                                      "qwen35.gguf",
                                                                      "tekken",
                                                                      "tekken.gguf",
                                                                      "gpt-4o",
                                                                      "gpt-4o.gguf",
                                                                      "sentencepiece",
                                                                      "sentencepiece.gguf",
                                                                      "added-flags",
                                                                      "delimiters",
                                                                      "prepend-added",
                                                                      "metaspace-first",
                                                                      "metaspace-always",
                                                                      "metaspace-never",
                                                                      "gemma3",
                                                                      "gemma3.gguf",
                                                                      "gemma4",
                                                                      "gemma4.gguf",
                                                                      "bert",
                                                                      "bert.gguf",
                                                                      "bert-cased",
                                                                      "bert-cased.gguf",
                                                                      "bert-accented",
                                                                      "bert-accented.gguf"}),
                         name_of);

/// Words, runs of one character, the texts of special tokens, and characters from all over Unicode. Nothing in it
/// changes under NFC, unless `any_character` is set.
std::string random_text(std::mt19937& random, bool any_character) {
  const std::vector<std::string> pieces = {"the", " ",    "Hello", "'s",   "\n",     "\r\n",   "\t",
                                           "7",   "2024", "!",     "/",    "é",      "中",     "🦙",
                                           "Ġ",   "A",    "<s>",   "</s>", "<0x0A>", "\u00A0", {'\0'}};
  std::string text;
  for (size_t count = random() % 24; count > 0; --count) {
    if (any_character && random() % 3 == 0) {
      const auto code = static_cast<int32_t>(random() % (0x110000 >> random() % 12));
      if ((code < 0xD800 || code > 0xDFFF) && code != 0x2581) utf8::append(text, code);  // U+2581 decodes as a space
      continue;
    }
    const size_t times = random() % 64 == 0 ? 1500 : 1 + random() % 8 / 6;
    text += repeated(pieces[random() % pieces.size()], times);
  }
  return text;
}

TEST(RoundTrip, AnyTextComesBackAndBothFormatsAgree) {
  for (const std::string family :
       {"gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "tekken", "gpt-4o", "sentencepiece", "gemma3", "gemma4"}) {
    const Tokenizer from_folder = load(fixture(family));
    const Tokenizer from_gguf = load(fixture(family + ".gguf"));
    for (uint32_t seed = 0; seed < 300; ++seed) {
      std::mt19937 random(seed);
      const std::string text = random_text(random, !family.starts_with("qwen"));
      const Tokens tokens = from_folder.encode(text, plain);
      ASSERT_EQ(from_folder.decode(tokens), text) << family << ", seed " << seed;
      ASSERT_EQ(from_gguf.decode(from_gguf.encode(text, plain)), text) << family << ", seed " << seed;
      ASSERT_EQ(from_gguf.encode(text, plain), tokens) << family << ", seed " << seed;
      ASSERT_TRUE(std::ranges::none_of(tokens, [&](Token token) { return from_folder.is_control(token); }));
    }
  }
}

TEST(RoundTrip, WhatWordPieceDecodesEncodesToTheSameTokens) {
  for (const std::string family : {"bert", "bert-cased.gguf", "bert-accented"}) {
    const Tokenizer tokenizer = load(fixture(family));
    size_t compared = 0;
    for (uint32_t seed = 0; seed < 300; ++seed) {
      std::mt19937 random(seed);
      Tokens tokens = tokenizer.encode(random_text(random, true), plain);
      std::erase(tokens, tokenizer.find("[UNK]"));
      ASSERT_EQ(tokenizer.encode(tokenizer.decode(tokens), plain), tokens) << family << ", seed " << seed;
      compared += tokens.size();
    }
    EXPECT_GT(compared, 1000U);
  }
}

TEST(RoundTrip, AnyTokensStreamAsWholeCharacters) {
  for (const std::string family : {"gpt-2", "gemma4.gguf"}) {
    const Tokenizer tokenizer = load(fixture(family));
    std::mt19937 random(1);
    StreamDecoder decoder(tokenizer);
    for (size_t count = 0; count < 20'000; ++count) {
      const std::string piece = decoder.push(static_cast<Token>(random() % (tokenizer.size() + 2)));
      ASSERT_EQ(utf8::valid_prefix(piece), piece.size()) << family << ", token " << count;
    }
  }
}

class PublicVocabulary : public ::testing::TestWithParam<std::string> {};

TEST_P(PublicVocabulary, GivesTheRecordedIds) {
  SKIP_WITHOUT_PUBLIC_DATA();
  const std::string stem = (public_data_folder() / "vocab" / GetParam()).string();
  const Tokenizer tokenizer = load(stem + ".gguf");
  const std::string texts = read_file(stem + ".inp");
  std::istringstream lines(read_file(stem + ".out"));
  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  size_t begin = 0, cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const std::string text = texts.substr(begin, texts.find(separator, begin) - begin);
    begin += text.size() + separator.size();
    Tokens expected;
    std::istringstream ids(line);
    for (Token id = 0; ids >> id;) expected.push_back(id);
    EXPECT_EQ(tokenizer.encode(text, plain), expected) << text;
    const bool loses_case_and_spaces = GetParam() == "bert-bge";
    EXPECT_TRUE(loses_case_and_spaces || tokenizer.decode(expected) == text) << text;
  }
  EXPECT_EQ(cases, 46U);
}

INSTANTIATE_TEST_SUITE_P(Public, PublicVocabulary,
                         ::testing::ValuesIn(std::vector<std::string>{"bert-bge", "gpt-2", "llama-bpe", "llama-spm",
                                                                      "qwen2"}),
                         name_of);

TEST(LiteralSpans, KeepSpecialTokensAsText) {
  // <late> is matched after normalizing, where the offsets have moved.
  for (const auto& [family, special] :
       {std::pair{"qwen2", "</s>"}, {"added-flags", "<late>"}, {"prepend-added", "<late>"}}) {
    const Tokenizer tokenizer = load(fixture(family));
    const std::string before = format("<s>a b c d e f g h i {} ", special);
    const std::string text = format("{}{} {}", before, special, special);
    const auto count = [&, token = tokenizer.find(special)](size_t begin, size_t end) {
      const std::vector<TextSpan> spans{{1, 1}, {before.size() + begin, before.size() + end}};
      const Tokens tokens = tokenizer.encode(text, {.add_special = false, .literal_spans = spans});
      EXPECT_EQ(tokens.front(), tokenizer.bos());
      return std::count(tokens.begin(), tokens.end(), token);
    };
    EXPECT_EQ(count(0, std::string_view(special).size()), 2) << family;
    EXPECT_EQ(count(2, 3), 2) << family;
    EXPECT_EQ(count(2, 2), 3) << family;
  }
}

TEST(LiteralSpans, AreRefusedWhereMovingThemWouldTakeTooLong) {
  const std::string text(100'000, 'a');
  std::vector<TextSpan> spans;
  for (size_t begin = 0; begin < text.size(); begin += 10) spans.push_back({begin, begin + 5});
  const Tokenizer normalizing = load(fixture("prepend-added"));
  EXPECT_TRUE(is_refused("too many messages", [&] { normalizing.encode(text, {.literal_spans = spans}); }));
  const Tokenizer usual = load(fixture("qwen2"));
  EXPECT_EQ(usual.encode(text, {.literal_spans = spans}), usual.encode(text));
}

TEST(LiteralSpans, DoNotCutWords) {
  for (const char* family : {"gpt-2", "sentencepiece.gguf"}) {
    const Tokenizer tokenizer = load(fixture(family));
    const std::vector<TextSpan> spans{{2, 8}, {8, 15}};
    EXPECT_EQ(tokenizer.encode("Hello world<tool>", {.literal_spans = spans}), tokenizer.encode("Hello world<tool>"));
    EXPECT_THROW(tokenizer.encode("short", {.literal_spans = spans}), Error);
  }
}

TEST(Encode, InvalidUtf8IsRefusedWithItsOffset) {
  const Tokenizer tokenizer = load(fixture("gpt-2"));
  for (const char* wrong :
       {"\x80", "\xC0\xAF", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\xE2x"}) {
    EXPECT_TRUE(is_refused("at offset 3", [&] { tokenizer.encode(format("aé{}", wrong)); }));
  }
}

TEST(Encode, APairIsRefusedWhereTheTokenizerHasNoFrameForIt) {
  EXPECT_TRUE(is_refused("how to join two texts", [] { load(fixture("gpt-2.gguf")).encode_pair("a", "b"); }));
}

TEST(Encode, VeryLongWordsComeBackWhole) {
  for (const char* family : {"gpt-4o.gguf", "qwen35.gguf", "sentencepiece.gguf"}) {
    const Tokenizer tokenizer = load(fixture(family));
    for (const char* unit : {"the", " ", "A", "\u0301"}) {
      const std::string text = repeated(unit, 50'000);
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << family << " " << unit;
    }
  }
}

TEST(Encode, WordsThatAreAlikeAtBothEndsAreKeptApart) {
  const Tokenizer tokenizer = load(fixture("gpt-2"));
  std::string text;
  for (size_t length = 1; length < 40; ++length) text += repeated(repeated("t", length) + "\n", 2);
  for (const char* middle : {"a", "b"}) text += format("theother{}theother\n", middle);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
}

TEST(StreamDecoder, EmitsOnlyWholeCharacters) {
  const Tokenizer tokenizer = load(fixture("sentencepiece"));
  const auto stream = [&](std::string_view bytes) {
    StreamDecoder decoder(tokenizer);
    std::vector<std::string> pieces;
    for (const char byte : bytes) {
      pieces.push_back(decoder.push(*tokenizer.find(format("<0x{:02X}>", static_cast<uint8_t>(byte)))));
    }
    pieces.push_back(decoder.finish());
    return join(pieces, "|");
  };
  EXPECT_EQ(stream(" é🦙"), " ||é||||🦙|");
  EXPECT_EQ(stream("\xE2\x82x"), "||\uFFFDx|");
  EXPECT_EQ(stream("\x80\xF0\x9F"), "\uFFFD|||\uFFFD");
}

TEST(StreamDecoder, ShowsControlTokensOnRequestAndNothingForIdsPastTheVocabulary) {
  const Tokenizer tokenizer = load(fixture("gpt-2"));
  EXPECT_EQ(StreamDecoder(tokenizer).push(2), "");
  EXPECT_EQ(StreamDecoder(tokenizer, {.show_control = true}).push(2), "</s>");
  EXPECT_EQ(StreamDecoder(tokenizer).push(static_cast<Token>(tokenizer.size())), "");
}

class Loading : public ::testing::Test {
 protected:
  Tokenizer load_folder(std::string_view stages = "", std::string_view model = "") {
    folder.write("config.json", R"({"eos_token_id": 1})");
    folder.write(
        "tokenizer.json",
        format(R"({{{}"model": {{"vocab": {{"a": 0, "b": 1, "ab": 2, "[": 3, "]": 4}}, "merges": ["a b"]{}}}}})",
               stages, model));
    return load(folder.path());
  }

  static GgufBuilder byte_level(const std::vector<std::string>& tokens, const std::vector<int32_t>& types) {
    return GgufBuilder()
        .string("tokenizer.ggml.model", "gpt2")
        .strings("tokenizer.ggml.tokens", tokens)
        .integers("tokenizer.ggml.token_type", types)
        .strings("tokenizer.ggml.merges", {"a a"});
  }

  Tokenizer load_gguf(const GgufBuilder& file) { return load(folder.write("model.gguf", file.bytes())); }

  TemporaryFolder folder;
};

TEST_F(Loading, AFoldersOtherFilesGiveRolesAndEndTokens) {
  folder.write("tokenizer_config.json", R"({"bos_token": {"content": "["}, "add_bos_token": true,
      "added_tokens_decoder": {"6": {"content": "<stop>", "special": true}}})");
  folder.write("special_tokens_map.json", R"({"bos_token": "a", "eos_token": "]"})");
  folder.write("generation_config.json", R"({"eos_token_id": [6, 4]})");
  const Tokenizer tokenizer = load_folder();
  EXPECT_EQ(tokenizer.bos_text(), "[");
  EXPECT_EQ(tokenizer.eos_text(), "]");
  EXPECT_TRUE(tokenizer.adds_bos());
  EXPECT_TRUE(tokenizer.is_control(4));
  EXPECT_EQ(tokenizer.encode("ab<stop>"), (Tokens{3, 2, 6}));
  EXPECT_EQ(listed(tokenizer.end_tokens()), (Tokens{1, 4, 6}));
}

TEST_F(Loading, TemplateFilesWinOverTheConfiguration) {
  EXPECT_EQ(load_folder().chat_template(), "");
  folder.write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(load_folder().chat_template(), "json");
  folder.write("tokenizer_config.json",
               R"({"chat_template": [{"name": "default", "template": "listed"}, {"name": "rag", "template": "r"}]})");
  EXPECT_EQ(load_folder().chat_template(), "listed");
  folder.write("chat_template.jinja", "file");
  folder.write("additional_chat_templates/tool_use.jinja", "tools");
  const Tokenizer tokenizer = load_folder();
  EXPECT_EQ(tokenizer.chat_template(), "file");
  EXPECT_EQ(tokenizer.chat_template("rag"), "r");
  EXPECT_EQ(tokenizer.chat_template("tool_use"), "tools");
}

TEST_F(Loading, GgufGivesRolesEndTokensAndTemplates) {
  const Tokenizer tokenizer =
      load_gguf(byte_level({"a", "aa", "<e>", "<t>", "<|im_end|>", "<|end|>", "<|return|>"}, {1, 1, 3, 3, 3, 3, 3})
                    .string("tokenizer.ggml.pre", "llama-bpe")
                    .integer("tokenizer.ggml.bos_token_id", 4294967295)
                    .integer("tokenizer.ggml.eos_token_id", 2)
                    .integer("tokenizer.ggml.eot_token_id", 3)
                    .boolean("tokenizer.ggml.add_eos_token", true)
                    .string("tokenizer.chat_template", "main")
                    .string("tokenizer.chat_template.tool_use", "tools"));
  EXPECT_FALSE(tokenizer.bos());
  EXPECT_EQ(tokenizer.encode("aaa"), (Tokens{1, 0, 2}));
  EXPECT_EQ(listed(tokenizer.end_tokens()), (Tokens{2, 3, 4, 6}));
  EXPECT_EQ(tokenizer.chat_template(), "main");
  EXPECT_EQ(tokenizer.chat_template("tool_use"), "tools");
}

TEST_F(Loading, Gemma4StopsAtTheEndOfATurnAndForAToolsResult) {
  const Tokenizer tokenizer =
      load_gguf(GgufBuilder()
                    .string("tokenizer.ggml.model", "gemma4")
                    .strings("tokenizer.ggml.tokens", {"a", "aa", "<eos>", "<|turn>", "<turn|>", "<|tool_response>"})
                    .integers("tokenizer.ggml.token_type", {1, 1, 3, 3, 3, 4})
                    .strings("tokenizer.ggml.merges", {"a a"}));
  EXPECT_EQ(listed(tokenizer.end_tokens()), (Tokens{2, 4, 5}));
}

TEST_F(Loading, APatternThatBacktracksFarSplitsAsAnyOther) {
  // The first alternative fails only after 2,000 steps, and the match starts further on.
  const Tokenizer tokenizer = load_folder(
      R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "b[ab]*b\\]|\\["}, "behavior": "Removed"},)");
  const std::string word = repeated("ab", 1100);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(word + "[a]" + word + "]a")), word + "a]aa");
}

TEST_F(Loading, MergesCannotSpellAControlToken) {
  const Tokenizer tokenizer = load_gguf(byte_level({"a", "aa"}, {1, 3}).string("tokenizer.ggml.pre", "gpt-4o"));
  EXPECT_EQ(tokenizer.encode("aa"), Tokens{1});
  EXPECT_EQ(tokenizer.encode("aa", plain), (Tokens{0, 0}));
}

TEST_F(Loading, WhatIsUnknownInGgufIsRefusedByName) {
  const char* pre = "tokenizer.ggml.pre";
  const std::vector<std::pair<const char*, GgufBuilder>> cases = {
      {"has no tokenizer", GgufBuilder()},
      {"tokenizer.ggml.model is \"rwkv\"", GgufBuilder().string("tokenizer.ggml.model", "rwkv")},
      {"unknown_token_id does not name a token",
       GgufBuilder().string("tokenizer.ggml.model", "bert").strings("tokenizer.ggml.tokens", {"a"})},
      {"tokenizer.ggml.pre is missing", byte_level({"a", "aa"}, {1, 1})},
      {"\"novel\", an unknown pre-tokenizer", byte_level({"a", "aa"}, {1, 1}).string(pre, "novel")},
      {"token_type has 1 items for 2 tokens", byte_level({"a", "aa"}, {1}).string(pre, "gpt-2")},
      {"token_type[1] is not a known type", byte_level({"a", "aa"}, {1, 7}).string(pre, "gpt-2")},
      {"merges[0] joins", byte_level({"a", "b"}, {1, 1}).string(pre, "gpt-2")},
      {"add_bos_token is set",
       byte_level({"a", "aa"}, {1, 1}).string(pre, "gpt-2").boolean("tokenizer.ggml.add_bos_token", true)},
  };
  for (const auto& each : cases) EXPECT_TRUE(is_refused(each.first, [&] { load_gguf(each.second); }));
}

TEST_F(Loading, WhatIsUnknownInTokenizerJsonIsRefusedByName) {
  const auto split = [](const char* pattern) {
    return format(R"("pre_tokenizer": {{"type": "Split", "pattern": {{"Regex": "{}"}}, "behavior": "Isolated"}},)",
                  pattern);
  };
  const std::vector<std::pair<const char*, std::string>> cases = {
      {"normalizer.normalizers[0].type is \"Nmt\"",
       R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]},)"},
      {"pre_tokenizer.type is \"Whitespace\"", R"("pre_tokenizer": {"type": "Whitespace"},)"},
      {"post_processor.type is \"Novel\"", R"("post_processor": {"type": "Novel"},)"},
      {"decoder.type is \"CTC\"", R"("decoder": {"type": "CTC"},)"},
      {"added_tokens[0].id is 5000000000", R"("added_tokens": [{"id": 5000000000, "content": "x"}],)"},
      {"is not valid", split("(a")},
      {"is not supported from (*NO_JIT)", split("(*NO_JIT)a")},
      {"is not supported from [b]]", split("[a[b]]")},
  };
  for (const auto& each : cases) EXPECT_TRUE(is_refused(each.first, [&] { load_folder(each.second); }));
  EXPECT_TRUE(is_refused("model.type is \"Unigram\"", [&] { load_folder("", R"(, "type": "Unigram")"); }));
  EXPECT_TRUE(is_refused("end_of_word_suffix", [&] { load_folder("", R"(, "end_of_word_suffix": "</w>")"); }));
}

}  // namespace
}  // namespace engine::testing
