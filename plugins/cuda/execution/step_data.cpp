#include "plugins/cuda/execution/step_data.hpp"

#include <algorithm>

#include "kernels/parameters.cuh"

namespace engine::cuda {
namespace {

int pages_for(size_t tokens) { return kernels::divide_up(static_cast<int>(tokens), kernels::page_tokens); }

size_t adjustment_count(const kit::Step& step) {
  size_t count = 0;
  if (step.sampling) {
    for (const kit::SamplingRow& row : step.sampling->rows) count += row.adjustments.size();
  }
  return count;
}

void write_sampling(const kit::Sampling& sampling, kernels::SamplingRow* rows, kernels::Adjustment* adjustments) {
  uint32_t written = 0;
  for (const kit::SamplingRow& row : sampling.rows) {
    *rows++ = {row.seed,  row.position, row.temperature, row.top_p,
               row.min_p, row.top_k,    written,         static_cast<uint32_t>(row.adjustments.size())};
    for (const kit::Adjustment& each : row.adjustments) adjustments[written++] = {each.token, each.factor, each.offset};
  }
}

}  // namespace

StepLayout::StepLayout(const kit::Program& program, const kit::Counts& counts) {
  Arena arena;
  for (const kit::ValueId input : program.inputs) inputs.push_back(arena.take(program.values[input].bytes(counts)));
  sequences = arena.take(counts.sequences * sizeof(kernels::Sequence));
  token_sequences = arena.take(counts.tokens * sizeof(int));
  wanted = arena.take(counts.wanted * sizeof(uint32_t));
  sampling_rows = arena.take(counts.wanted * sizeof(kernels::SamplingRow));
  lists = arena.bytes();
}

size_t most_step_bytes(const kit::Model& model, const kit::Program& program, const kit::Limits& limits) {
  return StepLayout(program, limits.counts).lists +
         limits.counts.wanted * most_adjustments * sizeof(kernels::Adjustment) +
         sizeof(uint32_t) * limits.counts.sequences * model.pool_count * pages_for(limits.context);
}

size_t write_step(const Driver& driver, const kit::Step& step, const StepLayout& layout, HostMemory& memory) {
  const size_t adjustment_words = adjustment_count(step) * sizeof(kernels::Adjustment) / sizeof(uint32_t);
  size_t words = adjustment_words;
  for (const kit::Sequence& sequence : step.sequences) {
    words += sequence.page_tables.size() * pages_for(sequence.past + sequence.tokens);
  }
  const size_t bytes = layout.lists + words * sizeof(uint32_t);
  std::byte* base = memory.at_least(driver, bytes);

  for (size_t i = 0; i < step.inputs.size(); ++i) {
    std::copy(step.inputs[i].begin(), step.inputs[i].end(), base + layout.inputs[i]);
  }
  std::copy(step.wanted.begin(), step.wanted.end(), reinterpret_cast<uint32_t*>(base + layout.wanted));
  if (step.sampling) {
    write_sampling(*step.sampling, reinterpret_cast<kernels::SamplingRow*>(base + layout.sampling_rows),
                   reinterpret_cast<kernels::Adjustment*>(base + layout.lists));
  }

  auto* tables = reinterpret_cast<uint32_t*>(base + layout.lists);
  kernels::Sequence next{.first_table = static_cast<int>(adjustment_words)};
  for (size_t s = 0; s < step.sequences.size(); ++s) {
    const kit::Sequence& sequence = step.sequences[s];
    next.tokens = static_cast<int>(sequence.tokens);
    next.past = static_cast<int>(sequence.past);
    next.source_slot = static_cast<int>(sequence.source_slot);
    next.destination_slot = static_cast<int>(sequence.destination_slot);
    next.table_size = pages_for(sequence.past + sequence.tokens);
    reinterpret_cast<kernels::Sequence*>(base + layout.sequences)[s] = next;
    std::fill_n(reinterpret_cast<int*>(base + layout.token_sequences) + next.first_token, next.tokens, s);
    for (const std::vector<uint32_t>& table : sequence.page_tables) {
      std::copy_n(table.begin(), next.table_size, tables + next.first_table);
      next.first_table += next.table_size;
    }
    next.first_token += next.tokens;
    next.first_scratch_page += pages_for(sequence.tokens);
  }
  return bytes;
}

}  // namespace engine::cuda
