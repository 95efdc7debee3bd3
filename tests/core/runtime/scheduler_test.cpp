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

const Capacity roomy{{{16, 4, 4}, 64, 4}, 64, 1, vocabulary_size};

struct Output {
  std::vector<Token> tokens;
  std::vector<float> logits;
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
  Sampler sampler(request.sampling, tokens);
  while (output.tokens.size() < request.max_tokens) {
    const std::vector<float> logits = scrambled_logits(tokens, vocabulary_size);
    const auto token = static_cast<Token>(kit::sample(logits, sampler.row(tokens.size())).token);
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

  Capacity capacity(uint32_t context, uint32_t pools, uint32_t vocabulary) {
    const uint32_t page_size = 1U << between(0, 3);
    const auto pages = static_cast<uint32_t>(pages_for(context, page_size));
    const uint32_t tokens = between(1, 20);
    const kit::Counts counts{tokens, between(1, tokens), between(1, std::min(tokens, 6U))};
    return {{counts, context, page_size}, one_in(2) ? pages : between(pages, 4 * pages), pools, vocabulary};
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
      advance(scheduler, outputs_);
    }
    for (const auto& [id, request] : requests_) compare(id, expected(request));
    scheduler.clear_prefix_cache();
    EXPECT_EQ(scheduler.free_pages(), scheduler.capacity().pages);
  }

 private:
  Request make_request(const Capacity& capacity) {
    const uint32_t context = capacity.limits.context;
    Request request;
    if (!requests_.empty() && !one_in(3)) {
      const RequestId earlier = between(0, requests_.size() - 1);
      request.prompt = requests_[earlier].prompt;
      request.prompt.insert(request.prompt.end(), outputs_[earlier].tokens.begin(), outputs_[earlier].tokens.end());
    }
    const size_t kept = request.prompt.size();
    request.prompt.resize(between(1, context));
    for (size_t index = kept; index < request.prompt.size(); ++index) {
      request.prompt[index] = static_cast<Token>(between(0, capacity.vocabulary_size - 1));
    }
    request.max_tokens = between(1, context + 1 - request.prompt.size());
    request.sampling = {.temperature = one_in(2) ? 1.0F : 0.0F, .seed = random_()};
    if (one_in(8)) request.sampling.frequency_penalty = 0.5F;
    if (one_in(8)) request.score_from = between(0, request.prompt.size() - 1);
    if (one_in(8)) request.tokens_per_step = between(1, 3);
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
      expected.logits.resize(output.logits.size());
    }
    EXPECT_TRUE(output.ended) << "request " << id;
    EXPECT_EQ(output.tokens, expected.tokens) << "request " << id;
    EXPECT_EQ(output.logits, expected.logits) << "request " << id;
  }

  std::mt19937 random_;
  std::map<RequestId, Request> requests_;
  Outputs outputs_;
  std::vector<RequestId> cancelled_;
};

TEST(Scheduler, AnyScheduleGivesEachRequestItsOwnResult) {
  size_t fed_tokens = 0;
  size_t copies = 0;
  for (uint32_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomSchedule schedule(seed);
    const Capacity capacity = schedule.capacity(schedule.between(8, 40), 1 + seed % 2, vocabulary_size);
    FakeExecutor executor(capacity, seed % 3 != 0);
    executor.most_adjustments = 5;
    Scheduler scheduler(executor, capacity);
    schedule.check(scheduler, 16, work_out);
    fed_tokens += executor.fed_tokens;
    copies += executor.copies;
  }
  EXPECT_GT(fed_tokens, 1000U);
  EXPECT_GT(copies, 100U);
}

struct SamplingReference : kit::ReferenceBackend {
  bool samples() const override { return true; }
};

TEST(Scheduler, OnTheReferenceOpsBatchedChunkedAndAheadEqualsAloneAndWhole) {
  constexpr uint32_t context = 16;
  const LanguageModel model = build_language_model(ModelFiles::open(source_folder() / "models/demo.gguf"));
  kit::ReferenceBackend backend;
  SamplingReference other_backend;
  const Capacity whole = choose_capacity(model, backend, {}, {.context = context, .wanted_rows = context});
  const auto plain_executor = backend.load(model.graph, whole.limits, *model.weights);
  Scheduler plain(*plain_executor, whole);

  const Capacity tight{{{7, 3, 3}, context, 4}, 6, model.graph.pool_count, model.vocabulary_size};
  const auto executor = other_backend.load(model.graph, tight.limits, *model.weights);
  Scheduler scheduler(*executor, tight);
  RandomSchedule(1).check(scheduler, 10, [&](Request request) {
    request.tokens_per_step = context;
    request.use_prefix_cache = false;
    return run_alone(plain, request);
  });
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
  const Capacity capacity{{{16, 1, 1}, 16, 8}, 2, 1, vocabulary_size};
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
  for (const Request& request : std::vector<Request>{{.prompt = {}},
                                                     {.prompt = {1}, .max_tokens = 0},
                                                     {.prompt = {1, 2}, .max_tokens = 64},
                                                     {.prompt = {1}, .score_from = 1},
                                                     {.prompt = {vocabulary_size}},
                                                     {.prompt = {-1}}}) {
    EXPECT_THROW(scheduler.add(request), Error);
  }
  EXPECT_FALSE(scheduler.busy());
}

TEST(Benchmark, TimedRunsAreWholeBatchesAtTheDepthAndPrefillsReuseNothing) {
  const Capacity capacity{{{16, 3, 3}, 20, 4}, 15, 1, vocabulary_size};
  FakeExecutor executor(capacity, true);
  Scheduler scheduler(executor, capacity);
  measure_speed(scheduler, {SpeedTest::Kind::decode, 10, 10, 3}, 2);
  EXPECT_EQ(executor.computed_tokens, 3 * 11 + 3 * 3 * 10U);
  for (const kit::Counts& step : std::span(executor.steps).last(30)) EXPECT_EQ(step.sequences, 3U);

  executor.computed_tokens = 0;
  measure_speed(scheduler, {SpeedTest::Kind::prefill, 20}, 2);
  EXPECT_EQ(executor.computed_tokens, 3 * 20U);
}

}  // namespace
}  // namespace engine::testing
