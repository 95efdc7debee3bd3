#include "core/runtime/generation.hpp"

#include <gtest/gtest.h>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"
#include "core/runtime/loaded_model.hpp"
#include "core/runtime/perplexity.hpp"
#include "tests/core/runtime/fake_executor.hpp"
#include "tests/support/files.hpp"

namespace engine::testing {
namespace {

const OpenModel& demo() {
  static const OpenModel model = OpenModel::open(source_folder() / "models/demo.gguf");
  return model;
}

TEST(StopStrings, CutAtTheSamePlaceHoweverTheTextIsDivided) {
  struct Case {
    std::string text;
    std::vector<std::string> stops;
    std::string kept;
  };
  for (const auto& [text, stops, kept] : std::vector<Case>{{"one END two", {"END"}, "one "},
                                                           {"aaab", {"aab"}, "a"},
                                                           {"almost EN", {"END"}, "almost EN"},
                                                           {"xabcd", {"abcd", "bc"}, "xa"},
                                                           {"xabc", {"bc", "abc"}, "x"},
                                                           {"END", {"END"}, ""},
                                                           {"free", {}, "free"}}) {
    for (size_t piece = 1; piece <= text.size(); ++piece) {
      StopStrings filter(stops);
      std::string output;
      for (size_t at = 0; at < text.size(); at += piece) output += filter.push(text.substr(at, piece));
      EXPECT_EQ(output + filter.finish(), kept) << text << " in pieces of " << piece;
      EXPECT_EQ(filter.matched(), kept != text);
    }
  }
}

TEST(StopStrings, HoldBackOnlyWhatMightMatch) {
  StopStrings filter({"END"});
  EXPECT_EQ(filter.push("the EN"), "the ");
  EXPECT_EQ(filter.push("GINE"), "ENGIN");
  EXPECT_THROW(StopStrings({""}), Error);
  EXPECT_THROW(StopStrings({"\xC3"}), Error);
}

TEST(Sampler, RepetitionCoversThePromptAndTheOtherPenaltiesOnlyTheAnswer) {
  Sampler sampler({.repetition_penalty = 2, .frequency_penalty = 0.25F, .presence_penalty = 1}, {{5, 6, 5}});
  for (const Token token : {6, 7, 7}) sampler.accept(token);
  std::map<uint32_t, std::pair<float, float>> found;
  for (const auto& [token, factor, offset] : sampler.row(6).adjustments) found[token] = {factor, offset};
  EXPECT_EQ(found, (decltype(found){{5, {2, 0}}, {6, {2, -1.25F}}, {7, {2, -1.5F}}}));
  EXPECT_EQ(sampler.row(6).adjustments.size(), 3U);
}

TEST(Sampler, ABiasAddsToThePenaltiesAndBringsNoneOfItsOwn) {
  const SamplingSettings settings{
      .repetition_penalty = 2, .frequency_penalty = 1, .presence_penalty = 4, .logit_bias = {{1, 10.0F}, {2, 20.0F}}};
  Sampler sampler(settings, {});
  sampler.accept(1);
  sampler.accept(1);
  const std::vector<kit::Adjustment>& adjustments = sampler.row(2).adjustments;
  ASSERT_EQ(adjustments.size(), 2U);
  EXPECT_EQ(std::pair(adjustments[0].factor, adjustments[0].offset), std::pair(2.0F, 4.0F));
  EXPECT_EQ(std::pair(adjustments[1].factor, adjustments[1].offset), std::pair(1.0F, 20.0F));
}

TEST(Sampler, TheUserBeatsTheModelAndOurFilterStepsAside) {
  const SamplingSettings settings = resolve_sampling({.temperature = 0.5F}, {.temperature = 1.5F, .top_k = 20});
  EXPECT_EQ(settings.temperature, 0.5F);
  EXPECT_EQ(settings.top_k, 20U);
  EXPECT_EQ(settings.min_p, 0);
  EXPECT_GT(resolve_sampling({}, {}).min_p, 0);
  EXPECT_THROW(resolve_sampling({.top_p = 1.5F}, {}), Error);
  EXPECT_THROW(resolve_sampling({}, {.repetition_penalty = 0.0F}), Error);
}

/// A model that says a text, a token at a time, and then its end token.
class Recital {
 public:
  explicit Recital(std::string_view text, uint32_t context = 64)
      : script(demo().tokenizer.encode(text, {.add_special = false})),
        capacity_(plain_capacity({{8, 1, 1}, context, 64}, 1, demo().network.vocabulary_size)) {}

  Completion run(GenerationRequest request, size_t most_pieces = SIZE_MAX) {
    FakeExecutor executor(capacity_, true);
    executor.model = [&](std::span<const Token> tokens, uint32_t size) {
      std::vector<float> logits(size);
      logits[tokens.size() <= script.size() ? script[tokens.size() - 1] : *demo().tokenizer.eos()] = 1;
      return logits;
    };
    Scheduler scheduler(executor, capacity_);
    request.prompt = {0};
    pieces.clear();
    return generate(scheduler, demo().tokenizer, request, [&](std::string_view piece) {
      pieces.emplace_back(piece);
      return pieces.size() < most_pieces;
    });
  }

  std::vector<Token> script;
  std::vector<std::string> pieces;

 private:
  Capacity capacity_;
};

TEST(Generation, StreamsWholeCharactersUpToTheEndToken) {
  Recital recital("a 😀 語");
  const Completion completion = recital.run({});
  EXPECT_EQ(completion.text, "a 😀 語");
  EXPECT_EQ(completion.tokens, recital.script);
  EXPECT_EQ(completion.finish_reason, FinishReason::stop);
  EXPECT_EQ(join(recital.pieces, ""), completion.text);
  EXPECT_GT(recital.script.size(), 5U) << "no character was split between tokens";
  for (const std::string& piece : recital.pieces) EXPECT_NO_THROW(utf8::require_valid(piece, "a piece"));
}

TEST(Generation, ACharacterThatIsCutShortIsMarked) { EXPECT_EQ(Recital("😀").run({.max_tokens = 2}).text, "\uFFFD"); }

TEST(Generation, AStopStringSpansTokensAndAnUnfinishedOneIsGivenBack) {
  Recital recital("one two three");
  EXPECT_EQ(recital.run({.stop_strings = {"o thr"}}).text, "one tw");
  EXPECT_EQ(join(recital.pieces, ""), "one tw");
  EXPECT_EQ(recital.run({.stop_strings = {"three four"}}).text, "one two three");
}

TEST(Generation, SaysWhatEndedIt) {
  Recital recital("one two three four five six", 5);
  const Completion limited = recital.run({.max_tokens = 4});
  EXPECT_EQ(limited.finish_reason, FinishReason::length);
  EXPECT_FALSE(limited.context_full);
  const Completion full = recital.run({.max_tokens = 5});
  EXPECT_EQ(full.tokens, limited.tokens);
  EXPECT_TRUE(full.context_full);
  const Completion cancelled = recital.run({}, 2);
  EXPECT_EQ(cancelled.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(cancelled.tokens.size(), 2U);
}

TEST(Capacity, PagesHold64TokensOrTheNearestThatAllDevicesOffer) {
  const auto page_size = [](uint32_t first_offer, uint32_t second_offer) {
    const kit::Device first{.page_sizes = first_offer};
    const kit::Device second{.page_sizes = second_offer};
    return capacity_for(demo().network, {}, {.context = 256}, std::vector{&first, &second}).limits.page_size;
  };
  EXPECT_EQ(page_size(0, 0), 64U);
  EXPECT_EQ(page_size(16 | 64 | 256, 0), 64U);
  EXPECT_EQ(page_size(16 | 32 | 64, 16 | 32), 32U);
  EXPECT_EQ(page_size(0, 128 | 256), 128U);
  EXPECT_THROW(page_size(16, 64), Error);
}

/// Only a GPU of this size, so that nothing can move to the CPU.
LoadOptions on_small_gpu(uint64_t bytes, const Workload& workload) {
  return {{.backend = "small_gpu",
           .options = {{"memory", std::to_string(bytes)}},
           .strict = true,
           .folders = {build_folder() / "tests/fake_plugins"}},
          workload};
}

TEST(Fit, ModelsOfOneProcessShareADeviceAndGiveItBack) {
  const uint64_t one = LoadedModel(demo(), on_small_gpu(1 << 30, {})).uses().front().bytes();
  const LoadOptions options = on_small_gpu(one * 3 / 2, {});
  {
    const LoadedModel first(demo(), options);
    EXPECT_THROW(LoadedModel(demo(), options), Error);
  }
  EXPECT_EQ(LoadedModel(demo(), options).context(), demo().network.trained_context);
}

TEST(Fit, ModelsThatLoadTogetherDivideWhatRemains) {
  const uint64_t size = uint64_t{24} << 20;
  const auto models =
      LoadedModel::load_together({demo(), demo()}, on_small_gpu(size, {.sequences = 32, .elastic = true}));
  const uint64_t first = models[0]->uses().front().bytes();
  const uint64_t second = models[1]->uses().front().bytes();
  EXPECT_GT(first + second, size * 9 / 10);
  EXPECT_NEAR(first, second, 0.02 * size);
  EXPECT_EQ(models[1]->scheduler().capacity().limits.counts.sequences, 32U);
}

TEST(Perplexity, AModelThatKnowsNothingScoresItsVocabularyAndIsFarFromTheReference) {
  const uint32_t size = demo().network.vocabulary_size;
  const Capacity capacity = plain_capacity({{8, 8, 2}, 16, 8}, 4, size);
  FakeExecutor executor(capacity, false);
  executor.model = [](std::span<const Token>, uint32_t width) { return std::vector<float>(width); };
  Scheduler scheduler(executor, capacity);
  const auto chunks = cut_into_chunks(demo().tokenizer, read_file(source_folder() / "models/held_out.txt"), 16, 3);
  const Quality quality = measure_quality(scheduler, chunks, {.batch = 2, .reference = &demo().network});
  EXPECT_EQ(quality.scored_tokens, 3 * 7U);
  EXPECT_NEAR(quality.perplexity, size, 1e-6);
  EXPECT_LT(quality.reference->perplexity, size / 4);
  EXPECT_GT(quality.reference->mean_kl, 1);
  EXPECT_LT(quality.reference->top1_agreement, 0.1);
  EXPECT_NEAR(quality.reference->max_relative_error, 1, 1e-6);
}

}  // namespace
}  // namespace engine::testing
