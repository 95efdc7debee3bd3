#include <gtest/gtest.h>

#include <algorithm>
#include <engine/kit/reference.hpp>
#include <random>

#include "core/models/language_model.hpp"
#include "tests/core/runtime/outputs.hpp"
#include "tests/support/files.hpp"

namespace engine::testing {
namespace {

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
    for (const uint32_t window : memory.windows) {
      capacity.state.pages.push_back(at_least(least_pages(window, capacity.limits)));
    }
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

}  // namespace
}  // namespace engine::testing
