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

// Only the weight of a linear or an embed is kept as a matrix; any other constant is read as f32.
void need_float_constants(Setup& setup) {
  for (const kit::Node& node : setup.program.nodes) {
    const size_t matrix = std::holds_alternative<kit::op::Linear>(node.op)  ? 1
                          : std::holds_alternative<kit::op::Embed>(node.op) ? 0
                                                                            : node.inputs.size();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != matrix && node.inputs[i] != kit::none) need_if_constant(setup, node.inputs[i]);
    }
  }
  for (const kit::ValueId output : setup.program.outputs) need_if_constant(setup, output);
}

}  // namespace

Blueprint::Blueprint(kit::Model source, const kit::Limits& limits, const Target& target, bool has_blas)
    : model(std::move(source)), limits(limits), weights(model, kernels), caches(model) {
  Needs needs;
  size_t step_bytes = 0;
  size_t value_bytes = 0;
  for (const kit::Program& program : model.programs) {
    Setup setup{model, program, limits, target, has_blas, caches, kernels, weights, needs};
    const std::vector<kit::Task> tasks = kit::fuse(program);
    Program& planned = programs.emplace_back();
    planned.scratch = kit::plan_scratch(program, tasks, limits.counts, Arena::alignment);
    need_float_constants(setup);
    for (const kit::Task& task : tasks) {
      const auto add = [&](const auto& work) {
        // The groups that have no operation are not asked of `fuse`.
        if constexpr (requires { add_operations(setup, work, planned.operations); }) {
          add_operations(setup, work, planned.operations);
        }
      };
      std::visit(add, task.work);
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

kit::Plan Blueprint::plan() const {
  return {weights.bytes(), offsets.end, driver_bytes, 0, caches.page_bytes_by_pool()};
}

}  // namespace engine::cuda
