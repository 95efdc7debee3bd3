#pragma once

#include <deque>
#include <engine/kit/backend.hpp>
#include <functional>
#include <span>

#include "core/runtime/scheduler.hpp"

namespace engine::testing {

/// Logits that change with every token of the sequence.
std::vector<float> scrambled_logits(std::span<const Token> sequence, uint32_t vocabulary_size);

/// Limits with one pool that has no window.
inline Capacity plain_capacity(const kit::Limits& limits, uint32_t pages, uint32_t vocabulary_size) {
  return {limits, {{pages}}, {0}, vocabulary_size};
}

/// Each cell of a page, and each slot, names the whole prefix that was computed into it. It throws if what a token
/// reads is not the prefixes of one sequence, or if a step breaks a limit. Its logits come from that sequence's tokens.
class FakeExecutor : public kit::Executor {
 public:
  FakeExecutor(const Capacity& capacity, bool samples) : capacity_(capacity), samples_(samples) {}

  void reserve_state(const kit::StateSize& size) override;
  void submit(const kit::Step& step) override;
  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override;
  bool can_sample(const kit::SamplingRow& row) const override;

  std::function<std::vector<float>(std::span<const Token>, uint32_t)> model = scrambled_logits;
  size_t most_adjustments = SIZE_MAX;  ///< beyond which it declines to sample a row

  std::vector<kit::Counts> steps;
  size_t computed_tokens = 0;
  size_t fed_tokens = 0;
  size_t copies = 0;

 private:
  struct Result {
    std::vector<float> logits;
    std::vector<kit::Sample> samples;
  };

  void check_limits(const kit::Step& step) const;
  int& cell(const kit::Sequence& sequence, size_t pool, size_t index);
  int prefix_before(const kit::Sequence& sequence);
  int extend(int prefix, Token token);
  void check_reads(const kit::Step& step, const kit::Sequence& sequence, int last_prefix);
  std::vector<Token> tokens_of(int prefix) const;

  Capacity capacity_;
  bool samples_;
  std::vector<std::pair<int, Token>> prefixes_ = {{0, 0}};  // a shorter one and a token; number 0 is the empty one
  std::map<std::pair<int, Token>, int> prefix_numbers_;
  std::vector<std::vector<std::vector<int>>> pools_;
  std::vector<int> slots_;
  std::deque<Result> results_;
  std::vector<kit::Sample> latest_samples_;
};

}  // namespace engine::testing
