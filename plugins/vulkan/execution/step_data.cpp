#include "plugins/vulkan/execution/step_data.hpp"

#include <algorithm>
#include <bit>

#include "plugins/vulkan/driver/memory.hpp"

namespace engine::vulkan {
namespace {

// As in attention.glsl.
struct Sequence {
  uint32_t first_token;
  uint32_t tokens;
  uint32_t past;
  uint32_t first_table;  // in words from the first sequence
};

// As in sample.comp.
struct SamplingRow {
  uint64_t seed;
  uint64_t position;
  float temperature;
  float top_p;
  float min_p;
  uint32_t top_k;
  uint32_t first_adjustment;  // in words from the first row
  uint32_t adjustments;
};

uint32_t rounded_length(uint32_t length) { return std::bit_ceil(std::clamp(length, 128U, 1U << 31)); }

template <typename Item>
std::byte* put(std::byte* place, const Item* items, size_t count = 1) {
  return std::copy_n(reinterpret_cast<const std::byte*>(items), count * sizeof(Item), place);
}

void write_sampling(const kit::Sampling& sampling, std::byte* memory) {
  static_assert(sizeof(kit::Adjustment) == 12);
  std::byte* next_row = memory;
  std::byte* lists = memory + sampling.rows.size() * sizeof(SamplingRow);
  for (const kit::SamplingRow& row : sampling.rows) {
    const auto first = static_cast<uint32_t>((lists - memory) / 4);
    const auto count = static_cast<uint32_t>(row.adjustments.size());
    const SamplingRow entry{row.seed, row.position, row.temperature, row.top_p, row.min_p, row.top_k, first, count};
    next_row = put(next_row, &entry);
    lists = put(lists, row.adjustments.data(), count);
  }
}

void write_sequences(const std::vector<kit::Sequence>& sequences, std::byte* memory) {
  std::byte* next_entry = memory;
  std::byte* tables = memory + sequences.size() * sizeof(Sequence);
  uint32_t first_token = 0;
  for (const kit::Sequence& sequence : sequences) {
    const Sequence entry{first_token, sequence.tokens, sequence.past, static_cast<uint32_t>((tables - memory) / 4)};
    next_entry = put(next_entry, &entry);
    for (const std::vector<uint32_t>& table : sequence.page_tables) {
      tables = put(tables, table.data(), divide_up(sequence.past + sequence.tokens, page_tokens));
    }
    first_token += sequence.tokens;
  }
}

}  // namespace

StepShape shape_of(const kit::Step& step) {
  const kit::Counts counts = step.counts();
  StepShape shape{step.program, counts.tokens, counts.wanted, counts.sequences};
  for (const kit::Sequence& sequence : step.sequences) {
    shape.longest = std::max(shape.longest, rounded_length(sequence.past + sequence.tokens));
  }
  if (!step.sampling) return shape;
  shape.sampled_output = step.sampling->output;
  shape.fed_input = step.sampling->fed_input;
  uint32_t adjustments = 0;
  for (const kit::SamplingRow& row : step.sampling->rows) adjustments += row.adjustments.size();
  shape.adjustments = rounded_length(adjustments);
  return shape;
}

StepShape largest_shape(uint32_t program, const kit::Limits& limits) {
  const kit::Counts& most = limits.counts;
  return {program,
          most.tokens,
          most.wanted,
          most.sequences,
          rounded_length(limits.context),
          rounded_length(most.wanted * most_adjustments)};
}

StepLayout::StepLayout(const kit::Model& model, const StepShape& shape) {
  const kit::Program& program = model.programs[shape.program];
  Arena arena;
  for (const kit::ValueId input : program.inputs)
    inputs.push_back(arena.take(program.values[input].bytes(shape.counts())));
  wanted = arena.take(sizeof(uint32_t) * shape.wanted);
  sampling_rows = arena.take(sizeof(SamplingRow) * shape.wanted + sizeof(kit::Adjustment) * shape.adjustments);
  slots = arena.take(2 * sizeof(uint32_t) * shape.sequences);
  const uint64_t table_bytes = sizeof(uint32_t) * model.pool_count * (shape.longest / page_tokens);
  sequences = arena.take(shape.sequences * (sizeof(Sequence) + table_bytes));
  bytes = arena.bytes();
}

void StepLayout::write(const kit::Step& step, std::byte* memory) const {
  for (size_t i = 0; i < inputs.size(); ++i) std::ranges::copy(step.inputs[i], memory + inputs[i]);
  put(memory + wanted, step.wanted.data(), step.wanted.size());
  if (step.sampling) write_sampling(*step.sampling, memory + sampling_rows);
  std::byte* next = memory + slots;
  for (const kit::Sequence& sequence : step.sequences) {
    next = put(put(next, &sequence.source_slot), &sequence.destination_slot);
  }
  write_sequences(step.sequences, memory + sequences);
}

}  // namespace engine::vulkan
