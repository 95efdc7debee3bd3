#include "tests/core/models/reference_run.hpp"

#include <numeric>

#include "tests/support/files.hpp"

namespace engine::testing {

std::filesystem::path model_fixture(const std::string& name) {
  return source_folder() / "tests/fixtures/models" / name;
}

ReferenceRun::ReferenceRun(const ModelFiles& files, uint32_t context)
    : model_(build_language_model(files)), limits_{{2 * context, 2 * context, sequence_count}, context, 4} {
  kit::validate(model_.graph);
  executor_ = backend_.load(model_.graph, limits_, *model_.weights);

  std::vector<uint32_t> pages((context + limits_.page_size - 1) / limits_.page_size);
  for (uint32_t index = 0; index < sequence_count; ++index) {
    std::iota(pages.rbegin(), pages.rend(), index * pages.size());
    sequences_.push_back({.page_tables = std::vector(model_.graph.pool_count, pages), .destination_slot = index});
  }
  state_.pages.assign(model_.graph.pool_count, sequence_count * pages.size());
  state_.slots = sequence_count;
  executor_->reserve_state(state_);
}

std::vector<float> ReferenceRun::feed(const std::vector<Run>& runs, Rows rows) {
  kit::Step step;
  std::vector<int32_t> inputs[3];
  for (const Run& run : runs) {
    kit::Sequence& sequence = sequences_.at(run.sequence);
    sequence.tokens = run.tokens.size();
    for (uint32_t i = 0; i < sequence.tokens; ++i) {
      if (rows == Rows::all || i + 1 == sequence.tokens) step.wanted.push_back(inputs[0].size());
      inputs[0].push_back(run.tokens[i]);
      inputs[1].push_back(static_cast<int32_t>(sequence.past + i));
      inputs[2].push_back(2 * i >= sequence.tokens ? 1 : 0);
    }
    step.sequences.push_back(sequence);
    sequence.past += sequence.tokens;
    sequence.source_slot = sequence.destination_slot;
  }
  const kit::Program& program = model_.graph.programs.front();
  for (size_t i = 0; i < program.inputs.size(); ++i) step.inputs.push_back(kit::to_bytes(inputs[i]));
  executor_->submit(step);

  std::vector<float> results(program.values[program.outputs.front()].elements(step.counts()));
  const kit::Span<std::byte> output(reinterpret_cast<std::byte*>(results.data()), results.size() * sizeof(float));
  executor_->wait({&output, 1});
  return results;
}

}  // namespace engine::testing
