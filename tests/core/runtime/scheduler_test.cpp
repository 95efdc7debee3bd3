#include "core/runtime/scheduler.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/benchmark.hpp"
#include "tests/core/runtime/fake_executor.hpp"
#include "tests/core/runtime/outputs.hpp"

namespace engine::testing {
namespace {

const Capacity roomy = plain_capacity({{16, 4, 4}, 64, 4}, 64, vocabulary_size);

std::vector<Token> random_tokens(size_t count, uint32_t seed) {
  std::minstd_rand random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary_size);
  return tokens;
}

/// As the fit would size it.
Capacity capacity_with(const Memory& memory, const Room& room, uint32_t step_tokens) {
  LanguageModel model{.vocabulary_size = vocabulary_size, .pool_windows = memory.windows};
  model.graph.programs.push_back({.values = {{}}, .outputs = {0}});
  if (memory.recurrent) model.graph.caches.push_back({.kind = kit::CacheKind::slot});
  return capacity_for(model, {.step_tokens = step_tokens}, room);
}

/// How many of its first `common` tokens a second turn computes again, after a first of 4,000 and an answer of 1,000.
uint32_t recomputed_in_second_turn(const Capacity& capacity, uint32_t common) {
  FakeExecutor executor(capacity, true);
  executor.model = [](std::span<const Token> tokens, uint32_t size) { return scrambled_logits(tokens.last(64), size); };
  Scheduler scheduler(executor, capacity);
  Request request{.prompt = random_tokens(4000, 1), .max_tokens = 1000};
  for (const Token token : run_alone(scheduler, request).tokens) request.prompt.push_back(token);
  request.prompt.resize(common + 1);
  request.prompt.back() = (request.prompt.back() + 1) % static_cast<Token>(vocabulary_size);
  request.max_tokens = 1;
  executor.computed_tokens = 0;
  const Output second = run_alone(scheduler, request);
  EXPECT_EQ(executor.computed_tokens, request.prompt.size() - second.reused);
  return common - second.reused;
}

TEST(Scheduler, ASecondTurnThatDropsALongReasoningStartsNearTheFirstPromptsEndEvenWithNoHistory) {
  const Capacity windowed = capacity_with({{128, 0}}, {.context = 8192}, 512);
  EXPECT_LT(windowed.state.pages[0] * windowed.limits.page_size, 1100U);
  EXPECT_LE(recomputed_in_second_turn(windowed, 3995), 32U);
  EXPECT_LE(recomputed_in_second_turn(capacity_with({{0}, true}, {.context = 8192}, 2048), 3995), 32U);
}

TEST(Scheduler, WithHistoryASecondTurnMayPartAnywhere) {
  const Capacity capacity = capacity_with({{128}, true}, {.context = 8192, .history = 4096}, 512);
  for (const uint32_t common : {1535, 4607, 4999}) {
    EXPECT_LT(recomputed_in_second_turn(capacity, common), 256U) << common;
  }
}

TEST(Scheduler, RequestsThatArriveTogetherComputeTheirCommonPrefixOnce) {
  for (const Memory& memory : memories) {
    const Capacity capacity = capacity_with(memory, {.context = 512, .sequences = 4}, 2048);
    FakeExecutor executor(capacity, true);
    Scheduler scheduler(executor, capacity);
    std::vector<Request> requests;
    for (uint32_t seed = 0; seed < 4; ++seed) {
      requests.push_back(
          {.prompt = random_tokens(300, 1), .max_tokens = 5, .sampling = {.temperature = 1, .seed = seed}});
      scheduler.add(requests.back());
    }
    for (const auto& [id, output] : drain(scheduler)) EXPECT_EQ(output.tokens, work_out(requests[id]).tokens);
    EXPECT_EQ(executor.computed_tokens, 299 + 4 * 5U);
  }
}

TEST(Scheduler, CancellingMakesWayAtOnce) {
  const Capacity capacity{{{16, 1, 1}, 16, 4}, {{4}, 1}, {0}, vocabulary_size};
  FakeExecutor executor(capacity, false);
  Scheduler scheduler(executor, capacity);
  const RequestId first = scheduler.add({.prompt = std::vector<Token>(13, 1), .max_tokens = 4});
  const RequestId second = scheduler.add({.prompt = std::vector<Token>(13, 2), .max_tokens = 4});
  scheduler.advance();
  EXPECT_EQ(scheduler.statistics().cached_pages + scheduler.statistics().free_pages, 0U);
  scheduler.cancel(first);
  EXPECT_EQ(scheduler.statistics().cached_pages, 4U);
  const std::span<const Event> events = scheduler.advance();
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events[0].request, second);
}

TEST(Scheduler, PrefillSharesAStepWithDecode) {
  FakeExecutor executor(roomy, false);
  Scheduler scheduler(executor, roomy);
  scheduler.add({.prompt = {1}, .max_tokens = 4});
  scheduler.add({.prompt = std::vector<Token>(40, 2)});
  drain(scheduler);
  std::vector<uint32_t> sizes;
  sizes.reserve(executor.steps.size());
  for (const kit::Counts& step : executor.steps) sizes.push_back(step.tokens);
  EXPECT_EQ(sizes, (std::vector<uint32_t>{16, 16, 11, 1}));
}

TEST(Scheduler, RunsAheadUnlessPenaltiesNeedTheToken) {
  for (const float penalty : {0.0F, 1.0F}) {
    FakeExecutor executor(roomy, true);
    Scheduler scheduler(executor, roomy);
    run_alone(scheduler, {.prompt = {1, 2}, .max_tokens = 10, .sampling = {.presence_penalty = penalty}});
    EXPECT_EQ(executor.fed_tokens, penalty == 0 ? 9U : 0U);
    EXPECT_EQ(executor.steps.size(), 10U);
  }
}

TEST(Scheduler, TheNextTurnComputesOnlyWhatIsNewEvenWithNoPageToSpare) {
  const Capacity capacity = plain_capacity({{16, 1, 1}, 16, 8}, 2, vocabulary_size);
  FakeExecutor executor(capacity, true);
  Scheduler scheduler(executor, capacity);
  Request request{.prompt = {1, 2, 3, 4, 5, 6, 7}, .max_tokens = 5};
  for (const Token token : run_alone(scheduler, request).tokens) request.prompt.push_back(token);
  request.max_tokens = 2;
  executor.computed_tokens = 0;
  const Output second = run_alone(scheduler, request);
  EXPECT_EQ(second.reused, 11U);
  EXPECT_EQ(executor.computed_tokens, 2U);
  EXPECT_EQ(second.tokens, work_out(request).tokens);
}

TEST(Scheduler, LogitsThatAreNotFiniteEndTheirRequestAlone) {
  for (const bool samples : {false, true}) {
    FakeExecutor executor(roomy, samples);
    executor.model = [](std::span<const Token> tokens, uint32_t size) {
      return std::vector<float>(size, tokens.front() == 1 ? NAN : 0);
    };
    Scheduler scheduler(executor, roomy);
    scheduler.add({.prompt = {1, 2}, .max_tokens = 3});
    scheduler.add({.prompt = {1, 2}, .score_from = 0});
    const RequestId healthy = scheduler.add({.prompt = {2}, .max_tokens = 3});
    std::vector<size_t> events(3);
    while (scheduler.busy()) {
      for (const Event& event : scheduler.advance()) {
        ++events[event.request];
        EXPECT_EQ(event.non_finite, event.request != healthy);
        if (event.request == healthy) continue;
        EXPECT_THROW(require_finite(event), Error);
      }
    }
    EXPECT_EQ(events, (std::vector<size_t>{1, 1, 3}));
  }
}

TEST(Scheduler, RefusesRequestsThatItCannotServe) {
  FakeExecutor executor(roomy, false);
  Scheduler scheduler(executor, roomy);
  for (const Request& request :
       std::vector<Request>{{.prompt = {}},
                            {.prompt = {1}, .max_tokens = 0},
                            {.prompt = {1, 2}, .max_tokens = 64},
                            {.prompt = {1}, .score_from = 1},
                            {.prompt = {vocabulary_size}},
                            {.prompt = {1}, .sampling = {.logit_bias = {{vocabulary_size, 1.0F}}}},
                            {.prompt = {1}, .logprobs = 21},
                            {.prompt = {-1}}}) {
    EXPECT_THROW(scheduler.add(request), Error);
  }
  EXPECT_FALSE(scheduler.busy());
}

TEST(Benchmark, TimedRunsAreWholeBatchesAtTheDepthAndPrefillsReuseNothing) {
  const Capacity capacity = plain_capacity({{16, 3, 3}, 20, 4}, 15, vocabulary_size);
  FakeExecutor executor(capacity, true);
  Scheduler scheduler(executor, capacity);
  measure_speed(scheduler, {SpeedTest::Kind::decode, 10, 10, 3}, 2);
  EXPECT_EQ(executor.computed_tokens, 3 * 10 + 3 * 3 * 10U);
  for (const kit::Counts& step : std::span(executor.steps).last(30)) EXPECT_EQ(step.sequences, 3U);

  executor.computed_tokens = 0;
  measure_speed(scheduler, {SpeedTest::Kind::prefill, 20}, 2);
  EXPECT_EQ(executor.computed_tokens, 3 * 20U);
}

TEST(Benchmark, TheDepthIsKeptWhateverTheModelRemembers) {
  for (const Memory& memory : memories) {
    const Capacity capacity = capacity_with(memory, {.context = 1300, .sequences = 2}, 0);
    FakeExecutor executor(capacity, true);
    executor.model = [](std::span<const Token>, uint32_t size) { return std::vector<float>(size); };
    Scheduler scheduler(executor, capacity);
    measure_speed(scheduler, {SpeedTest::Kind::decode, 200, 1100, 2}, 2);
    EXPECT_EQ(executor.computed_tokens, 2 * 1100 + 3 * 2 * 200U);
  }
}

}  // namespace
}  // namespace engine::testing
