#include "plugins/cuda/execution/blueprint.hpp"

#include <algorithm>

namespace engine::cuda {
namespace {

// Loaded modules, graphs, and cuBLAS with its workspace. The context itself is already missing from the free memory.
constexpr uint64_t driver_bytes = uint64_t{192} << 20;

void need_if_constant(Setup& setup, kit::ValueId id) {
  const uint32_t constant = setup.program.values[id].constant;
  if (constant != kit::none) setup.weights.need_floats(constant);
}

// Any constant that is not kept as a matrix is read as f32.
void need_float_constants(Setup& setup) {
  for (const kit::Node& node : setup.program.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.reads_matrix(i) && node.inputs[i] != kit::none) need_if_constant(setup, node.inputs[i]);
    }
  }
  for (const kit::ValueId output : setup.program.outputs) need_if_constant(setup, output);
}

}  // namespace

Blueprint::Blueprint(kit::Model source, const kit::Limits& limits, const Target& target, bool has_blas)
    : model(std::move(source)),
      limits(limits),
      weights(model, kernels),
      caches(model),
      stamp(kernels.need({"stamp.cu"}, "stamp")) {
  Needs needs;
  size_t step_bytes = 0;
  size_t value_bytes = 0;
  for (const kit::Program& program : model.programs) {
    Setup setup{model, program, limits, target, has_blas, caches, kernels, weights, needs};
    Program& planned = programs.emplace_back();
    planned.tasks =
        kit::fuse(program, {.norm_blocks = true, .expert_blocks = true, .value_norms = true, .factors = true});
    merge_leading_norms(setup, planned.tasks);
    planned.scratch = kit::plan_scratch(program, planned.tasks, limits.counts, Arena::alignment);
    need_float_constants(setup);
    find_open_gates(setup, planned.tasks);
    for (const kit::Task& task : planned.tasks) {
      std::visit([&](const auto& work) { add_operations(setup, work, planned.operations.emplace_back()); }, task.work);
    }
    const auto has_wanted_rows = [&](kit::ValueId id) { return program.values[id].axis == kit::Axis::wanted; };
    if (!sampler && std::any_of(program.outputs.begin(), program.outputs.end(), has_wanted_rows))
      sampler.emplace(setup);
    step_bytes = std::max(step_bytes, most_step_bytes(model, program, limits));
    value_bytes = std::max(value_bytes, planned.scratch.bytes);
  }

  Arena arena;
  offsets.step = arena.take(step_bytes);
  offsets.values = arena.take(value_bytes);
  offsets.workspace = arena.take(needs.workspace_bytes);
  offsets.counters = arena.take(needs.counters * sizeof(uint32_t));
  offsets.samples = arena.take(limits.counts.wanted * sizeof(kernels::Sample));
  offsets.end = arena.bytes();
}

bool Blueprint::Program::calls_library(const kit::Counts& counts) const {
  return std::any_of(operations.begin(), operations.end(), [&](const Operations& task) {
    return std::any_of(task.begin(), task.end(),
                       [&](const auto& operation) { return operation->calls_library(counts); });
  });
}

kit::Plan Blueprint::plan() const {
  return {weights.bytes(), offsets.end, driver_bytes, caches.slot_bytes(), caches.page_bytes_by_pool()};
}

}  // namespace engine::cuda
