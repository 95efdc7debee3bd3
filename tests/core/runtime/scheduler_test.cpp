#include "core/runtime/scheduler.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <engine/kit/reference.hpp>
#include <random>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/benchmark.hpp"
#include "tests/core/runtime/fake_executor.hpp"
#include "tests/support/files.hpp"

namespace engine::testing {
namespace {

constexpr uint32_t vocabulary_size = 11;

const Capacity roomy = plain_capacity({{16, 4, 4}, 64, 4}, 64, vocabulary_size);

/// What a model keeps of a sequence.
struct Memory {
  std::vector<uint32_t> windows;
  bool recurrent = false;
};

const std::vector<Memory> memories = {{{0}}, {{9, 0}}, {{5}}, {{0}, true}, {{2, 0, 30}, true}, {{}, true}};

/// Refuses the token before, so that each mask depends on the last draw.
class NoRepeats : public TokenFilter {
 public:
  std::span<const uint32_t> mask() override { return {&allowed_, 1}; }
  void accept(Token token) override { allowed_ = ~(1U << token); }

 private:
  uint32_t allowed_ = ~0U;
};

struct Output {
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::vector<float> logprobs;
  uint32_t reused = 0;
  bool ended = false;
};

using Outputs = std::map<RequestId, Output>;

void advance(Scheduler& scheduler, Outputs& outputs) {
  for (const Event& event : scheduler.advance()) {
    require_finite(event);
    Output& output = outputs[event.request];
    if (output.ended) fail("an event after the end");
    if (event.logits.empty()) output.tokens.push_back(event.token);
    output.logits.insert(output.logits.end(), event.logits.begin(), event.logits.end());
    if (event.logits.empty())
      output.logprobs.push_back(event.logprob + (event.top.empty() ? 0 : event.top.back().logprob));
    output.reused = event.reused_tokens;
    output.ended = event.last;
  }
}

Outputs drain(Scheduler& scheduler) {
  Outputs outputs;
  while (scheduler.busy()) advance(scheduler, outputs);
  return outputs;
}

Output run_alone(Scheduler& scheduler, const Request& request) {
  const RequestId id = scheduler.add(request);
  return drain(scheduler).at(id);
}

// What the fake model gives, with no scheduler, pages or steps.
Output work_out(const Request& request) {
  Output output;
  std::vector<Token> tokens = request.prompt;
  if (request.score_from) {
    for (size_t index = *request.score_from; index < tokens.size(); ++index) {
      const std::vector<float> row = scrambled_logits(std::span(tokens).first(index + 1), vocabulary_size);
      output.logits.insert(output.logits.end(), row.begin(), row.end());
    }
    return output;
  }
  Sampler sampler(request.sampling, tokens, request.logprobs, request.filter ? std::make_shared<NoRepeats>() : nullptr);
  while (output.tokens.size() < request.max_tokens) {
    const std::vector<float> logits = scrambled_logits(tokens, vocabulary_size);
    const kit::Sample sample = kit::sample(logits, sampler.row(tokens.size()));
    const auto token = static_cast<Token>(sample.token);
    output.logprobs.push_back(sample.logprob + (sample.top.empty() ? 0 : sample.top.back().logprob));
    sampler.accept(token);
    tokens.push_back(token);
    output.tokens.push_back(token);
  }
  return output;
}

/// Adds, cancels and advances at random, with prompts that often start like an earlier sequence.
class RandomSchedule {
 public:
  explicit RandomSchedule(uint32_t seed) : random_(seed) {}

  uint32_t between(uint32_t lowest, uint32_t highest) { return lowest + random_() % (highest - lowest + 1); }
  bool one_in(uint32_t count) { return between(1, count) == 1; }

  /// Half of the pools are as small as they may be.
  Capacity capacity(uint32_t context, const Memory& memory) {
    const uint32_t tokens = between(1, context / 2);
    const kit::Counts counts{tokens, between(1, tokens), between(1, std::min(tokens, 6U))};
    Capacity capacity{{counts, context, 1U << between(0, 4)}, {}, memory.windows, vocabulary_size};
    const auto at_least = [&](uint64_t least) { return between(least, one_in(2) ? least : 8 * least); };
    for (const uint32_t window : memory.windows)
      capacity.state.pages.push_back(at_least(least_pages(window, capacity.limits)));
    if (memory.recurrent) capacity.state.slots = at_least(between(1, 3));
    return capacity;
  }

  /// Each request's output must be, or if it was cancelled begin, the expected one. All pages must come back.
  void check(Scheduler& scheduler, size_t count, const std::function<Output(const Request&)>& expected) {
    for (size_t rounds = 0; requests_.size() < count || scheduler.busy(); ++rounds) {
      ASSERT_LT(rounds, 100000U) << "no progress";
      while (requests_.size() < count && one_in(4)) {
        const Request request = make_request(scheduler.capacity());
        requests_[scheduler.add(request)] = request;
      }
      if (!requests_.empty() && one_in(20)) cancel(scheduler, between(0, requests_.size() - 1));
      if (one_in(100)) scheduler.clear_prefix_cache();
      advance(scheduler, outputs_);
      const SchedulerStatistics now = scheduler.statistics();
      ASSERT_EQ(now.running + now.waiting, unfinished());
      ASSERT_LE(now.free_pages + now.cached_pages, now.pages) << "a page is both free and held";
      ASSERT_LE(now.running, scheduler.capacity().limits.counts.sequences);
      ASSERT_TRUE(now.running + now.waiting > 0 || now.free_pages + now.cached_pages == now.pages) << "a page is lost";
    }
    for (const auto& [id, request] : requests_) compare(id, expected(request));
    scheduler.clear_prefix_cache();
    const SchedulerStatistics end = scheduler.statistics();
    EXPECT_EQ(end.free_pages, end.pages);
    EXPECT_EQ(end.free_slots, end.slots);
  }

  size_t cancellations() const { return cancelled_.size(); }

  size_t reused_tokens() const {
    size_t sum = 0;
    for (const auto& [id, output] : outputs_) sum += output.reused;
    return sum;
  }

 private:
  size_t unfinished() const {
    return requests_.size() - std::ranges::count_if(outputs_, [](const auto& output) { return output.second.ended; });
  }

  Request make_request(const Capacity& capacity) {
    const uint32_t context = capacity.limits.context;
    Request request;
    if (!requests_.empty() && !one_in(3)) {
      const RequestId earlier = between(0, requests_.size() - 1);
      request.prompt = requests_[earlier].prompt;
      request.prompt.insert(request.prompt.end(), outputs_[earlier].tokens.begin(), outputs_[earlier].tokens.end());
    }
    const size_t kept = one_in(3) ? between(0, request.prompt.size()) : request.prompt.size();
    request.prompt.resize(between(1, context));
    for (size_t index = kept; index < request.prompt.size(); ++index) {
      request.prompt[index] = static_cast<Token>(between(0, capacity.vocabulary_size - 1));
    }
    request.max_tokens = between(1, std::min<size_t>(context + 1 - request.prompt.size(), 40));
    request.sampling = {.temperature = one_in(2) ? 1.0F : 0.0F, .seed = random_()};
    if (one_in(8)) request.sampling.frequency_penalty = 0.5F;
    if (one_in(8)) request.sampling.logit_bias = {{3, 1.5F}};
    if (one_in(8)) request.logprobs = between(0, 3);
    if (one_in(8) && capacity.vocabulary_size == vocabulary_size) request.filter = std::make_shared<NoRepeats>();
    if (one_in(8)) request.score_from = request.prompt.size() - between(1, std::min<size_t>(request.prompt.size(), 40));
    if (one_in(8)) request.tokens_per_step = between(1, 1 + context / 12);
    if (one_in(8)) request.use_prefix_cache = false;
    return request;
  }

  void cancel(Scheduler& scheduler, RequestId id) {
    scheduler.cancel(id);
    if (!std::exchange(outputs_[id].ended, true)) cancelled_.push_back(id);
  }

  void compare(RequestId id, Output expected) {
    const Output& output = outputs_[id];
    if (std::ranges::count(cancelled_, id) > 0) {
      expected.tokens.resize(output.tokens.size());
      expected.logprobs.resize(output.logprobs.size());
      expected.logits.resize(output.logits.size());
    }
    EXPECT_TRUE(output.ended) << "request " << id;
    EXPECT_EQ(output.tokens, expected.tokens) << "request " << id;
    EXPECT_EQ(output.logprobs, expected.logprobs) << "request " << id;
    EXPECT_EQ(output.logits, expected.logits) << "request " << id;
  }

  std::mt19937 random_;
  std::map<RequestId, Request> requests_;
  Outputs outputs_;
  std::vector<RequestId> cancelled_;
};

TEST(Scheduler, AnyScheduleGivesEachRequestItsOwnResultAndAllPagesBack) {
  for (const Memory& memory : memories) {
    SCOPED_TRACE(&memory - memories.data());
    size_t fed_tokens = 0;
    size_t reused_tokens = 0;
    size_t preemptions = 0;
    size_t cancellations = 0;
    size_t copies = 0;
    for (uint32_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      RandomSchedule schedule(seed);
      const uint32_t most_context = seed % 20 == 0 ? 3 * checkpoint_interval : seed % 2 == 0 ? 150 : 40;
      const Capacity capacity = schedule.capacity(schedule.between(most_context / 4, most_context), memory);
      FakeExecutor executor(capacity, seed % 3 != 0);
      executor.most_adjustments = 5;
      Scheduler scheduler(executor, capacity);
      schedule.check(scheduler, 16, work_out);
      fed_tokens += executor.fed_tokens;
      reused_tokens += schedule.reused_tokens();
      preemptions += scheduler.statistics().preemptions;
      cancellations += schedule.cancellations();
      copies += executor.copies;
    }
    EXPECT_GT(fed_tokens, 1000U);
    EXPECT_GT(reused_tokens, 1000U);
    EXPECT_TRUE(preemptions > 10 || memory.windows.empty()) << preemptions;
    EXPECT_TRUE(copies > 10 || memory.windows.empty()) << copies;
    EXPECT_GT(cancellations, 100U);
  }
}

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
  for (const uint32_t common : {1535, 4607, 4999})
    EXPECT_LT(recomputed_in_second_turn(capacity, common), 256U) << common;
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

struct SamplingReference : kit::ReferenceBackend {
  bool samples() const override { return true; }
};

TEST(Scheduler, OnTheReferenceOpsBatchedChunkedCachedAndAheadEqualsAloneAndWhole) {
  constexpr uint32_t context = 100;
  for (const char* family : {"qwen3", "gemma4", "gpt_oss", "qwen35_moe"}) {
    SCOPED_TRACE(family);
    const LanguageModel model =
        build_language_model(ModelFiles::open(source_folder() / "tests/fixtures/models" / family));
    kit::ReferenceBackend backend;
    SamplingReference other_backend;
    const Capacity whole = capacity_for(model, {.wanted_rows = context}, {.context = context});
    const auto plain_executor = backend.load(model.graph, whole.limits, *model.weights);
    Scheduler plain(*plain_executor, whole);

    Capacity tight = whole;
    tight.limits = {{17, 5, 3}, context, 4};
    for (size_t pool = 0; pool < tight.windows.size(); ++pool) {
      tight.state.pages[pool] = 2 * least_pages(tight.windows[pool], tight.limits);
    }
    tight.state.slots *= 3;
    const auto executor = other_backend.load(model.graph, tight.limits, *model.weights);
    Scheduler scheduler(*executor, tight);
    RandomSchedule schedule(1);
    schedule.check(scheduler, 16, [&](Request request) {
      request.tokens_per_step = context;
      request.use_prefix_cache = false;
      return run_alone(plain, request);
    });
    EXPECT_GT(schedule.reused_tokens(), 30U);
  }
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
