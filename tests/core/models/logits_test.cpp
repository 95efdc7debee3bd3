#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/formats/json.hpp"
#include "core/text/tokenizer.hpp"
#include "tests/core/models/reference_run.hpp"
#include "tests/support/files.hpp"

namespace engine::testing {
namespace {

/// The length of the difference over that of the expected values. NaN if any value is.
double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / length);
}

class Fixture : public ::testing::TestWithParam<std::string> {
 protected:
  Fixture() {
    for (const int64_t token : read_json(model_fixture("tokens.json")).integers()) tokens.push_back(token);
    const std::string bytes = read_file(model_fixture(GetParam()).replace_extension(".logits"));
    expected.resize(bytes.size() / sizeof(float));
    std::memcpy(expected.data(), bytes.data(), bytes.size());
  }

  void expect_rows(size_t first, size_t count, std::span<const float> logits) const {
    const size_t width = expected.size() / row_count;
    ASSERT_EQ(logits.size(), count * width);
    for (size_t row = 0; row < count; ++row) {
      const auto wanted = std::span(expected).subspan((first + row) * width, width);
      EXPECT_LE(relative_error(logits.subspan(row * width, width), wanted), 1e-4) << "at token " << first + row;
    }
  }

  ModelFiles files = ModelFiles::open(model_fixture(GetParam()));
  std::vector<int32_t> tokens;
  std::vector<float> expected;
  size_t row_count = 40;
};

TEST_P(Fixture, MatchesTransformersInOneStep) {
  expect_rows(0, tokens.size(), ReferenceRun(files, tokens.size()).feed(tokens));
}

TEST_P(Fixture, MatchesTransformersInChunks) {
  ReferenceRun run(files, tokens.size());
  size_t done = 0;
  for (const size_t count : {3, 1, 13, 1, 1, 9, 12}) {
    const auto logits = run.feed(std::span(tokens).subspan(done, count), ReferenceRun::Rows::last);
    done += count;
    expect_rows(done - 1, 1, logits);
  }
}

TEST_P(Fixture, MatchesTransformersInABatch) {
  ReferenceRun run(files, tokens.size());
  const auto part = [&](size_t first, size_t count) { return std::span(tokens).subspan(first, count); };
  run.feed({{1, part(0, 19)}, {2, part(20, 5)}}, ReferenceRun::Rows::last);
  const auto logits = run.feed({{2, part(3, 9)}, {0, part(0, 11)}, {1, part(19, 1)}}, ReferenceRun::Rows::all);
  const size_t width = logits.size() / 21;
  expect_rows(0, 11, std::span(logits).subspan(9 * width, 11 * width));
  expect_rows(19, 1, std::span(logits).last(width));
}

TEST_P(Fixture, HasATokenizerThatFitsIt) {
  const Tokenizer tokenizer = Tokenizer::load(files);
  EXPECT_EQ(tokenizer.size(), build_language_model(files).vocabulary_size);
  EXPECT_EQ(tokenizer.encode("the a<|endoftext|>"), (std::vector<Token>{257, 258, 259}));
  EXPECT_FALSE(tokenizer.chat_template().empty());
}

std::string test_name(const ::testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
}

/// Each with its GGUF file, where it has one.
std::vector<std::string> in_both_formats(std::initializer_list<std::string> folders) {
  std::vector<std::string> names;
  for (const std::string& folder : folders) {
    names.push_back(folder);
    if (std::filesystem::exists(model_fixture(folder + ".gguf"))) names.push_back(folder + ".gguf");
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Models, Fixture,
                         ::testing::ValuesIn(in_both_formats({"gemma3",
                                                              "gemma3_text",
                                                              "gemma4",
                                                              "gemma4_moe",
                                                              "gemma4_unified",
                                                              "gpt2",
                                                              "gpt_oss",
                                                              "gpt_oss_mxfp4",
                                                              "llama",
                                                              "llama3",
                                                              "llama_linear_biased",
                                                              "mistral",
                                                              "mistral_unwindowed",
                                                              "qwen2",
                                                              "qwen2_windowed",
                                                              "qwen3",
                                                              "qwen35",
                                                              "qwen35_moe",
                                                              "qwen3_moe",
                                                              "qwen3_moe_partly_dense",
                                                              "qwen3_yarn"})),
                         test_name);

class TextFixture : public Fixture {
 protected:
  TextFixture() { row_count = 3; }
};

TEST_P(TextFixture, MatchesTransformersAloneAndInABatch) {
  EXPECT_EQ(build_language_model(files).task, GetParam() == "bert_reranker" ? Task::rerank : Task::embed);
  const std::span all(tokens);
  expect_rows(0, 1, ReferenceRun(files, all.size()).feed(all, ReferenceRun::Rows::last));
  expect_rows(
      0, 3,
      ReferenceRun(files, all.size()).feed({{0, all}, {1, all.first(7)}, {2, all.first(1)}}, ReferenceRun::Rows::last));
}

INSTANTIATE_TEST_SUITE_P(Models, TextFixture,
                         ::testing::ValuesIn(in_both_formats({"bert", "bert_reranker", "qwen3_embedding"})), test_name);

/// The likeliest tokens after the prompt, up to and including an end token.
std::vector<Token> continue_greedily(const ModelFiles& files, const std::string& prompt, size_t limit) {
  const Tokenizer tokenizer = Tokenizer::load(files);
  std::vector<Token> input = tokenizer.encode(prompt);
  ReferenceRun run(files, input.size() + limit);
  std::vector<Token> output;
  while (output.size() < limit && (output.empty() || !tokenizer.is_end(output.back()))) {
    const std::vector<float> logits = run.feed(input, ReferenceRun::Rows::last);
    output.push_back(std::max_element(logits.begin(), logits.end()) - logits.begin());
    input = {output.back()};
  }
  return output;
}

TEST(TrainedModels, StoriesGivesItsKnownText) {
  SKIP_WITHOUT_PUBLIC_DATA();
  const auto files = ModelFiles::open(public_data_folder() / "models/stories260K.gguf");
  const std::string known = ", there was a little girl named Lily. She loved to play outside in the park.";
  const std::string text = Tokenizer::load(files).decode(continue_greedily(files, "Once upon a time", 40));
  EXPECT_EQ(text.substr(0, known.size()), known);
}

TEST(TrainedModels, TheDemoEndsItsReply) {
  const auto files = ModelFiles::open(build_folder() / "share/engine/demo.gguf");
  const auto reply = continue_greedily(files, "<|im_start|>user\nHow are you?<|im_end|>\n<|im_start|>assistant\n", 80);
  EXPECT_GT(reply.size(), 3);
  EXPECT_EQ(reply.back(), Tokenizer::load(files).find("<|im_end|>"));
}

TEST(TrainedModels, TheDemoPredictsTextThatItNeverSaw) {
  const auto files = ModelFiles::open(source_folder() / "models/demo.gguf");
  const Tokenizer tokenizer = Tokenizer::load(files);
  const std::vector<Token> tokens = tokenizer.encode(read_file(source_folder() / "models/held_out.txt"));
  constexpr size_t count = 128;
  const std::vector<float> logits = ReferenceRun(files, count).feed(std::span(tokens).first(count));
  double surprise = 0;
  for (size_t index = 0; index < count; ++index) {
    const auto row = std::span(logits).subspan(index * tokenizer.size(), tokenizer.size());
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit);
    surprise += std::log(sum) - row[tokens[index + 1]];
  }
  EXPECT_LT(std::exp(surprise / count), 25);  // guessing scores 1,024
}

}  // namespace
}  // namespace engine::testing
