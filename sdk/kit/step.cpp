#include <engine/plugin_sampling.h>

#include <algorithm>
#include <cmath>
#include <engine/kit/step.hpp>

#include "require.hpp"

namespace engine::kit {
namespace {

// How far back from a token the program's attentions look into each pool; 0 for a pool that it does not use.
std::vector<uint32_t> reach_of(const Model& model, const Program& program) {
  std::vector<uint32_t> reach(model.pool_count);
  for (const Node& node : program.nodes) {
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (attention == nullptr || node.cache == none) continue;
    uint32_t& furthest = reach[model.caches[node.cache].pool];
    furthest = std::max(furthest, attention->window == 0 ? UINT32_MAX : attention->window);
  }
  return reach;
}

void check_slots(const std::vector<Sequence>& sequences) {
  std::vector<uint32_t> written;
  written.reserve(sequences.size());
  for (const Sequence& sequence : sequences) written.push_back(sequence.destination_slot);
  std::sort(written.begin(), written.end());
  const auto reads_written = [&](const Sequence& sequence) {
    return sequence.source_slot != sequence.destination_slot &&
           std::binary_search(written.begin(), written.end(), sequence.source_slot);
  };
  require(std::adjacent_find(written.begin(), written.end()) == written.end() &&
              std::none_of(sequences.begin(), sequences.end(), reads_written),
          "a slot that one sequence writes is used by another in the same step");
}

void check_sequences(const Step& step, const Model& model, const Limits& limits, const StateSize& state) {
  const std::vector<Value>& values = model.programs[step.program].values;
  const bool varies = std::any_of(values.begin(), values.end(), [](const Value& v) { return v.axis != Axis::fixed; });
  require(varies || step.sequences.empty(), "a program with no varying axis takes no sequences");
  require(!varies || !step.sequences.empty(), "the step has no sequences");
  require_at_most("the step's number of sequences", step.sequences.size(), limits.counts.sequences);
  const bool has_slots = std::any_of(model.caches.begin(), model.caches.end(),
                                     [](const Cache& cache) { return cache.kind == CacheKind::slot; });
  uint64_t tokens = 0;
  for (const Sequence& sequence : step.sequences) {
    require(sequence.tokens > 0, "a sequence has no tokens");
    require_at_most("a sequence's length", uint64_t{sequence.past} + sequence.tokens, limits.context);
    require_equal("a sequence's number of page tables", sequence.page_tables.size(), model.pool_count);
    if (sequence.source_slot != none) require_below("a source slot", sequence.source_slot, state.slots);
    if (has_slots || sequence.destination_slot != none) {
      require_below("a destination slot", sequence.destination_slot, state.slots);
    }
    tokens += sequence.tokens;
  }
  require_at_most("the step's number of tokens", tokens, limits.counts.tokens);
  if (has_slots) check_slots(step.sequences);
}

void check_pool(const Step& step, size_t pool, uint32_t reach, uint32_t page_size, uint32_t page_count) {
  std::vector<uint32_t> written;
  std::vector<uint32_t> only_read;
  for (const Sequence& sequence : step.sequences) {
    const std::vector<uint32_t>& table = sequence.page_tables[pool];
    const size_t end = (size_t{sequence.past} + sequence.tokens + page_size - 1) / page_size;
    require(table.size() >= end, "a page table does not cover its sequence");
    const size_t first = reach == 0 ? end : (sequence.past - std::min(sequence.past, reach - 1)) / page_size;
    for (size_t i = 0; i < end; ++i) {
      require(i < first || table[i] != none, "a page table lacks a page that the step reaches");
      if (table[i] != none) require_below("a page", table[i], page_count);
      if (i >= first) (i >= sequence.past / page_size ? written : only_read).push_back(table[i]);
    }
  }
  std::sort(written.begin(), written.end());
  const auto is_written = [&](uint32_t page) { return std::binary_search(written.begin(), written.end(), page); };
  require(std::adjacent_find(written.begin(), written.end()) == written.end() &&
              std::none_of(only_read.begin(), only_read.end(), is_written),
          "a page that the step writes appears twice in its page tables");
}

void check_copy(const Copy& copy, const StateSize& state) {
  if (copy.pool != none) require_below("a copy's pool", copy.pool, state.pages.size());
  const uint32_t count = copy.pool == none ? state.slots : state.pages[copy.pool];
  require_below("a copy's source", copy.source, count);
  require_below("a copy's destination", copy.destination, count);
}

void check_row(const SamplingRow& row, size_t vocabulary) {
  require(std::isfinite(row.temperature) && row.temperature >= 0, "a temperature must be finite and not negative");
  require(row.top_p >= 0 && row.top_p <= 1, "top_p must be from 0 to 1");
  require(row.min_p >= 0 && row.min_p <= 1, "min_p must be from 0 to 1");
  require_at_most("logprobs", row.logprobs, ENGINE_MAX_TOP_LOGPROBS + 1);
  if (!row.mask.empty()) require_equal("a mask's number of words", row.mask.size(), (vocabulary + 31) / 32);
  std::vector<uint32_t> tokens;
  for (const Adjustment& adjustment : row.adjustments) {
    require_below("an adjustment's token", adjustment.token, vocabulary);
    require(adjustment.factor > 0, "an adjustment's factor must be positive");
    tokens.push_back(adjustment.token);
  }
  std::sort(tokens.begin(), tokens.end());
  require(std::adjacent_find(tokens.begin(), tokens.end()) == tokens.end(), "a token is adjusted twice");
}

void check_sampling(const Sampling& sampling, const Program& program, size_t wanted) {
  require_below("the sampled output", sampling.output, program.outputs.size());
  const Value& logits = program.values[program.outputs[sampling.output]];
  require(logits.axis == Axis::wanted && logits.dimensions.size() == 1 && logits.type == Type::f32,
          "the sampled output must be [wanted, vocabulary]");
  require_equal("the number of sampling rows", sampling.rows.size(), wanted);
  for (const SamplingRow& row : sampling.rows) check_row(row, logits.width());
  if (sampling.fed_input == none) return;
  require_below("the fed input", sampling.fed_input, program.inputs.size());
  require(program.values[program.inputs[sampling.fed_input]].type == Type::i32, "the fed input must be i32");
}

}  // namespace

Counts Step::counts() const {
  Counts counts = {0, static_cast<uint32_t>(wanted.size()), static_cast<uint32_t>(sequences.size())};
  for (const Sequence& sequence : sequences) counts.tokens += sequence.tokens;
  return counts;
}

void validate(const Step& step, const Model& model, const Limits& limits, const StateSize& state) {
  require_below("the step's program", step.program, model.programs.size());
  const Program& program = model.programs[step.program];
  require(state.pages.size() == model.pool_count, "the state must be reserved before the first step");
  require(model.pool_count == 0 || limits.page_size > 0, "the page size must be positive");
  check_sequences(step, model, limits, state);
  const std::vector<uint32_t> reach = reach_of(model, program);
  for (size_t pool = 0; pool < reach.size(); ++pool) {
    check_pool(step, pool, reach[pool], limits.page_size, state.pages[pool]);
  }
  for (const Copy& copy : step.copies) check_copy(copy, state);

  const Counts counts = step.counts();
  require_at_most("the number of wanted rows", step.wanted.size(), limits.counts.wanted);
  for (size_t i = 0; i < step.wanted.size(); ++i) {
    require_below("a wanted row", step.wanted[i], counts.tokens);
    require(i == 0 || step.wanted[i - 1] < step.wanted[i], "the wanted rows must ascend");
  }
  require_equal("the step's number of inputs", step.inputs.size(), program.inputs.size());
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    require_equal("an input's size in bytes", step.inputs[i].size(), program.values[program.inputs[i]].bytes(counts));
  }
  if (step.sampling) check_sampling(*step.sampling, program, step.wanted.size());
}

}  // namespace engine::kit
