#include "tests/core/runtime/fake_executor.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "core/base/error.hpp"

namespace engine::testing {
namespace {

int32_t integer_at(const kit::Bytes& bytes, size_t index) {
  int32_t value = 0;
  std::memcpy(&value, &bytes.at(index * sizeof value), sizeof value);
  return value;
}

}  // namespace

std::vector<float> scrambled_logits(std::span<const Token> sequence, uint32_t vocabulary_size) {
  uint32_t hash = 1;
  for (const Token token : sequence) hash = hash * 16777619 + static_cast<uint32_t>(token) + 2;
  std::minstd_rand random(hash);
  std::vector<float> logits(vocabulary_size);
  for (float& logit : logits) logit = static_cast<float>(random() % 4096) / 1024 - 2;
  return logits;
}

void FakeExecutor::reserve_state(const kit::StateSize& size) {
  for (const uint32_t pages : size.pages) pools_.emplace_back(pages, std::vector<int>(capacity_.limits.page_size, -1));
  slots_.assign(size.slots, -1);
}

bool FakeExecutor::can_sample(const kit::SamplingRow& row) const {
  return samples_ && row.adjustments.size() <= most_adjustments;
}

void FakeExecutor::check_limits(const kit::Step& step) const {
  const kit::Counts counts = step.counts();
  const kit::Counts& most = capacity_.limits.counts;
  if (results_.size() == 2) fail("a third step in flight");
  if (counts.tokens > most.tokens || counts.wanted > most.wanted || counts.sequences > most.sequences) {
    fail("a step beyond the limits");
  }
  for (const kit::Sequence& sequence : step.sequences) {
    if (sequence.tokens == 0 || sequence.past + sequence.tokens > capacity_.limits.context) fail("a bad sequence");
  }
  if (step.sampling && !std::ranges::all_of(step.sampling->rows, [&](const auto& row) { return can_sample(row); })) {
    fail("a row that the device cannot sample");
  }
}

int& FakeExecutor::cell(const kit::Sequence& sequence, size_t pool, size_t index) {
  const uint32_t page_size = capacity_.limits.page_size;
  return pools_[pool].at(sequence.page_tables.at(pool).at(index / page_size))[index % page_size];
}

int FakeExecutor::prefix_before(const kit::Sequence& sequence) {
  if (!slots_.empty()) return sequence.source_slot == kit::none ? 0 : slots_.at(sequence.source_slot);
  return sequence.past == 0 ? 0 : cell(sequence, 0, sequence.past - 1);
}

int FakeExecutor::extend(int prefix, Token token) {
  const auto [entry, is_new] = prefix_numbers_.try_emplace({prefix, token}, static_cast<int>(prefixes_.size()));
  if (is_new) prefixes_.emplace_back(prefix, token);
  return entry->second;
}

// After all of the step's writes, since a device makes them in no particular order.
void FakeExecutor::check_reads(const kit::Step& step, const kit::Sequence& sequence, int last_prefix) {
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    const uint32_t window = capacity_.windows[pool];
    const uint32_t first = window == 0 ? 0 : sequence.past - std::min(sequence.past, window - 1);
    int prefix = last_prefix;
    for (uint32_t index = sequence.past + sequence.tokens; index-- > first; prefix = prefixes_.at(prefix).first) {
      if (cell(sequence, pool, index) != prefix) fail("a cell of another sequence");
    }
  }
  for (const kit::Sequence& other : step.sequences) {
    if (slots_.empty() || &other == &sequence) continue;
    if (other.destination_slot == sequence.source_slot || other.destination_slot == sequence.destination_slot) {
      fail("a slot that another sequence of the step writes");
    }
  }
}

std::vector<Token> FakeExecutor::tokens_of(int prefix) const {
  std::vector<Token> tokens;
  for (; prefix != 0; prefix = prefixes_.at(prefix).first) tokens.push_back(prefixes_.at(prefix).second);
  return {tokens.rbegin(), tokens.rend()};
}

void FakeExecutor::submit(const kit::Step& step) {
  check_limits(step);
  steps.push_back(step.counts());
  computed_tokens += step.counts().tokens;
  copies += step.copies.size();
  for (const kit::Copy& copy : step.copies) pools_[copy.pool].at(copy.destination) = pools_[copy.pool].at(copy.source);

  std::vector<int> places;
  for (const kit::Sequence& sequence : step.sequences) {
    int prefix = prefix_before(sequence);
    for (uint32_t index = sequence.past; index < sequence.past + sequence.tokens; ++index) {
      Token token = integer_at(step.inputs[0], places.size());
      if (integer_at(step.inputs[1], places.size()) != static_cast<int32_t>(index)) fail("a wrong position");
      if (token < 0) {
        if (!step.sampling || step.sampling->fed_input != 0) fail("a fed token in an input that is not fed");
        token = static_cast<Token>(latest_samples_.at(-1 - token).token);
        ++fed_tokens;
      }
      prefix = places.emplace_back(extend(prefix, token));
      for (size_t pool = 0; pool < pools_.size(); ++pool) cell(sequence, pool, index) = prefix;
    }
    if (!slots_.empty()) slots_.at(sequence.destination_slot) = prefix;
  }
  size_t end = 0;
  for (const kit::Sequence& sequence : step.sequences)
    check_reads(step, sequence, places[(end += sequence.tokens) - 1]);

  Result& result = results_.emplace_back();
  for (const uint32_t row : step.wanted) {
    const std::vector<float> logits = model(tokens_of(places.at(row)), capacity_.vocabulary_size);
    if (step.sampling) {
      result.samples.push_back(kit::sample(logits, step.sampling->rows.at(result.samples.size())));
    } else {
      result.logits.insert(result.logits.end(), logits.begin(), logits.end());
    }
  }
  latest_samples_ = result.samples;
}

std::vector<kit::Sample> FakeExecutor::wait(kit::Span<const kit::Span<std::byte>> outputs) {
  Result result = std::move(results_.at(0));
  results_.pop_front();
  const kit::Bytes bytes = kit::to_bytes(result.logits);
  if (outputs.size() != 1 || outputs[0].size() != bytes.size()) fail("an output buffer of the wrong size");
  std::ranges::copy(bytes, outputs[0].begin());
  return std::move(result.samples);
}

}  // namespace engine::testing
