#include "core/backends/split_executor.hpp"

#include <gtest/gtest.h>

#include <engine/kit/reference.hpp>
#include <numeric>

#include "core/models/language_model.hpp"
#include "tests/support/files.hpp"

namespace engine::backends {
namespace {

constexpr kit::Limits limits{.counts = {16, 4, 2}, .context = 16, .page_size = 4};

const LanguageModel& model() {
  static const LanguageModel built =
      build_language_model(ModelFiles::open(testing::source_folder() / "tests/fixtures/models/qwen3.gguf"));
  return built;
}

kit::Step step_of(std::vector<kit::Sequence> sequences, std::vector<uint32_t> wanted, std::vector<kit::Copy> copies) {
  std::vector<int32_t> positions;
  for (const kit::Sequence& sequence : sequences) {
    for (uint32_t index = 0; index < sequence.tokens; ++index) positions.push_back(sequence.past + index);
  }
  std::vector<int32_t> tokens(positions.size());
  std::iota(tokens.begin(), tokens.end(), 5 + positions.front());
  return {.sequences = std::move(sequences),
          .copies = std::move(copies),
          .inputs = {kit::to_bytes(tokens), kit::to_bytes(positions)},
          .wanted = std::move(wanted)};
}

kit::Bytes collect(kit::Executor& executor, size_t wanted) {
  kit::Bytes logits(wanted * model().vocabulary_size * sizeof(float));
  const std::vector<kit::Span<std::byte>> outputs{logits};
  executor.wait(outputs);
  return logits;
}

// A chunk with no logits, then a fork of it through a copied page with two steps in flight.
std::vector<kit::Bytes> converse(kit::Executor& executor) {
  executor.reserve_state({.pages = {4}});
  executor.submit(step_of({{6, 0, {{0, 1}}}}, {}, {}));
  collect(executor, 0);
  executor.submit(step_of({{1, 6, {{0, 1}}}, {2, 6, {{0, 2}}}}, {0, 2}, {{0, 1, 2}}));
  executor.submit(step_of({{1, 8, {{0, 2, 3}}}}, {0}, {}));
  return {collect(executor, 2), collect(executor, 1)};
}

Partition alternate_every(size_t nodes) {
  Assignment assignment(1);
  for (size_t index = 0; index < model().graph.programs[0].nodes.size(); ++index) {
    assignment[0].push_back(index / nodes % 2);
  }
  return partition(model().graph, assignment, 2);
}

TEST(SplitExecutor, GivesTheSameBitsWhereverTheGraphIsCut) {
  kit::ReferenceBackend first;
  kit::ReferenceBackend second;
  const std::vector<kit::Bytes> whole = converse(*first.load(model().graph, limits, *model().weights));
  for (const size_t nodes : {1, 2, 3, 7, 20, 1000}) {
    const auto split = load_split(model().graph, alternate_every(nodes), {&first, &second}, limits, *model().weights);
    EXPECT_TRUE(converse(*split) == whole) << "cut every " << nodes << " nodes";
  }
}

TEST(SplitExecutor, RefusesABadStepAndAWaitForNothing) {
  kit::ReferenceBackend first;
  kit::ReferenceBackend second;
  const auto split = load_split(model().graph, alternate_every(3), {&first, &second}, limits, *model().weights);
  split->reserve_state({.pages = {4}});
  EXPECT_THROW(split->submit(step_of({{1, 0, {{9}}}}, {0}, {})), kit::Error);
  EXPECT_THROW(collect(*split, 1), kit::Error);
}

TEST(Partition, GivesEachSideAValidModelWithOnlyItsOwnWeightsAndCaches) {
  const std::vector<Part> parts = alternate_every(20).parts;
  const Part& first = parts[0];
  const Part& second = parts[1];
  for (const Part* part : {&first, &second}) {
    EXPECT_NO_THROW(kit::validate(part->model));
    EXPECT_LT(part->model.constants.size(), model().graph.constants.size());
  }
  EXPECT_EQ(first.model.caches.size() + second.model.caches.size(), model().graph.caches.size());
}

}  // namespace
}  // namespace engine::backends
