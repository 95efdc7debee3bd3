#pragma once

#include <deque>
#include <engine/kit/backend.hpp>
#include <functional>
#include <span>

#include "core/runtime/scheduler.hpp"

namespace engine::testing {

/// Logits that change with every token of the sequence.
std::vector<float> scrambled_logits(std::span<const Token> sequence, uint32_t vocabulary_size);

/// Its pages hold the tokens themselves, and its logits come from the tokens that it reads back through a page table,
/// so any mistake with a page shows in the output. It throws if a step breaks a limit.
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
  Token& cell(const kit::Sequence& sequence, size_t pool, size_t index);
  std::vector<Token> read_back(const kit::Sequence& sequence, size_t length);

  Capacity capacity_;
  bool samples_;
  std::vector<std::vector<std::vector<Token>>> pools_;
  std::deque<Result> results_;
  std::vector<kit::Sample> latest_samples_;
};

}  // namespace engine::testing
