#include "tests/core/models/reference_run.hpp"

#include <numeric>

#include "tests/support/files.hpp"

namespace engine::testing {

std::filesystem::path model_fixture(const std::string& name) {
  return source_folder() / "tests/fixtures/models" / name;
}

ReferenceRun::ReferenceRun(const ModelFiles& files, uint32_t context)
    : model_(build_language_model(files)), limits_{{context, context, 1}, context, 4} {
  kit::validate(model_.graph);
  executor_ = backend_.load(model_.graph, limits_, *model_.weights);

  std::vector<uint32_t> pages((context + limits_.page_size - 1) / limits_.page_size);
  std::iota(pages.rbegin(), pages.rend(), 0);
  sequence_.page_tables.assign(model_.graph.pool_count, pages);
  state_.pages.assign(model_.graph.pool_count, pages.size());
  executor_->reserve_state(state_);
}

std::vector<float> ReferenceRun::feed(std::span<const int32_t> tokens, Rows rows) {
  sequence_.tokens = tokens.size();
  std::vector<int32_t> positions(tokens.size());
  std::iota(positions.begin(), positions.end(), sequence_.past);
  kit::Step step{.sequences = {sequence_},
                 .inputs = {kit::to_bytes(std::vector(tokens.begin(), tokens.end())), kit::to_bytes(positions)}};
  step.wanted.resize(rows == Rows::all ? tokens.size() : 1);
  std::iota(step.wanted.begin(), step.wanted.end(), tokens.size() - step.wanted.size());
  kit::validate(step, model_.graph, limits_, state_);
  executor_->submit(step);
  sequence_.past += tokens.size();

  std::vector<float> logits(step.wanted.size() * model_.vocabulary_size);
  const kit::Span<std::byte> output(reinterpret_cast<std::byte*>(logits.data()), logits.size() * sizeof(float));
  executor_->wait({&output, 1});
  return logits;
}

}  // namespace engine::testing
