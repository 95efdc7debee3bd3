// What a scheduler gives for each request, and what it should give.
#pragma once

#include <map>
#include <vector>

#include "core/base/error.hpp"
#include "tests/core/runtime/fake_executor.hpp"

namespace engine::testing {

constexpr uint32_t vocabulary_size = 11;

/// What a model keeps of a sequence.
struct Memory {
  std::vector<uint32_t> windows;
  bool recurrent = false;
};

inline const std::vector<Memory> memories = {{{0}}, {{9, 0}}, {{5}}, {{0}, true}, {{2, 0, 30}, true}, {{}, true}};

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

inline void advance(Scheduler& scheduler, Outputs& outputs) {
  for (const Event& event : scheduler.advance()) {
    require_finite(event);
    Output& output = outputs[event.request];
    if (output.ended) fail("an event after the end");
    if (event.logits.empty()) {
      output.tokens.push_back(event.token);
      output.logprobs.push_back(event.logprob + (event.top.empty() ? 0 : event.top.back().logprob));
    }
    output.logits.insert(output.logits.end(), event.logits.begin(), event.logits.end());
    output.reused = event.reused_tokens;
    output.ended = event.last;
  }
}

inline Outputs drain(Scheduler& scheduler) {
  Outputs outputs;
  while (scheduler.busy()) advance(scheduler, outputs);
  return outputs;
}

inline Output run_alone(Scheduler& scheduler, const Request& request) {
  const RequestId id = scheduler.add(request);
  return drain(scheduler).at(id);
}

// What the fake model gives, with no scheduler, pages or steps.
inline Output work_out(const Request& request) {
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

}  // namespace engine::testing
