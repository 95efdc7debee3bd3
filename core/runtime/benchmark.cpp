#include "core/runtime/benchmark.hpp"

#include <algorithm>
#include <random>

#include "core/base/error.hpp"
#include "core/runtime/stopwatch.hpp"

namespace engine {
namespace {

// Sequences start with different tokens, so that they share no pages.
std::vector<Request> requests_for(const SpeedTest& test, uint32_t vocabulary_size) {
  const bool decodes = test.kind == SpeedTest::Kind::decode;
  std::minstd_rand random;
  std::vector<Request> requests;
  for (uint32_t sequence = 0; sequence < test.batch; ++sequence) {
    std::vector<Token> prompt(decodes ? test.depth + 1 : test.tokens);
    for (Token& token : prompt) token = static_cast<Token>(random() % vocabulary_size);
    prompt.front() = static_cast<Token>(sequence % vocabulary_size);
    requests.push_back(
        {.prompt = std::move(prompt), .max_tokens = decodes ? test.tokens : 1, .use_prefix_cache = decodes});
  }
  return requests;
}

struct Run {
  double seconds = 0;
  uint32_t steps = 0;
  uint32_t least_reused = std::numeric_limits<uint32_t>::max();
};

Run run(Scheduler& scheduler, std::vector<Request> requests) {
  Run result;
  const Stopwatch stopwatch;
  for (Request& request : requests) scheduler.add(std::move(request));
  for (; scheduler.busy(); ++result.steps) {
    for (const Event& event : scheduler.advance()) {
      require_finite(event);
      result.least_reused = std::min(result.least_reused, event.reused_tokens);
    }
  }
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace

Workload workload_for(std::span<const SpeedTest> tests) {
  Workload workload{.context = 1, .tokens_per_sequence = 0, .revisits_prefixes = false};
  for (const SpeedTest& test : tests) {
    const uint32_t length = test.depth + test.tokens;
    workload.context = std::max(*workload.context, length);
    workload.sequences = std::max(workload.sequences, test.batch);
    if (test.batch > 1) workload.tokens_per_sequence = std::max(*workload.tokens_per_sequence, length);
  }
  return workload;
}

Speed measure_speed(Scheduler& scheduler, const SpeedTest& test, uint32_t repeats,
                    const std::function<void()>& after_warm_up) {
  const std::vector<Request> requests = requests_for(test, scheduler.capacity().vocabulary_size);
  scheduler.clear_prefix_cache();
  if (test.depth > 0) {
    // From here on the prefix cache holds the depth, and a run starts with its first decode step.
    std::vector<Request> prefixes = requests;
    for (Request& prefix : prefixes) {
      prefix.prompt.pop_back();
      prefix.max_tokens = 1;
    }
    run(scheduler, std::move(prefixes));
  }
  const uint32_t steps = run(scheduler, requests).steps;

  const double tokens = static_cast<double>(test.tokens) * test.batch;
  std::vector<double> speeds;
  if (after_warm_up) after_warm_up();
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
    const Run timed = run(scheduler, requests);
    if (timed.least_reused != test.depth) fail("the cache did not keep the benchmark's depth of {}", test.depth);
    speeds.push_back(tokens / timed.seconds);
  }
  std::ranges::sort(speeds);
  const double median = (speeds[(repeats - 1) / 2] + speeds[repeats / 2]) / 2;
  return {median, speeds.front(), speeds.back(), median / tokens * steps};
}

}  // namespace engine
