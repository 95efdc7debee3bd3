#include "plugins/vulkan/execution/blueprint.hpp"

#include <algorithm>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

constexpr uint64_t driver_bytes = uint64_t{64} << 20;  // pipelines and command buffers

}  // namespace

Blueprint::Blueprint(kit::Model source, const kit::Limits& limits, const Target& target)
    : model(std::move(source)), limits(limits), weights(model, target), caches(model, target), scratch(target) {
  uint64_t step_bytes = 0;
  uint64_t value_bytes = 0;
  uint64_t most_workspace = 0;
  for (uint32_t index = 0; index < model.programs.size(); ++index) {
    const kit::Program& program = model.programs[index];
    Program& planned =
        programs.emplace_back(Program{kit::fuse(program, {.norm_blocks = true, .expert_blocks = true}), {}});
    planned.values = kit::plan_scratch(program, planned.tasks, limits.counts, Arena::alignment);
    const Setup setup{program, target, largest_shape(index, limits)};
    for (const kit::Task& task : planned.tasks) most_workspace = std::max(most_workspace, workspace_bytes(setup, task));
    step_bytes = std::max(step_bytes, StepLayout(model, setup.shape).bytes);
    value_bytes = std::max<uint64_t>(value_bytes, planned.values.bytes);
  }
  step = scratch.take(step_bytes);
  samples = scratch.take(limits.counts.wanted * sizeof(DeviceSample));
  workspace = scratch.take(counter_bytes + most_workspace);
  values = scratch.take(value_bytes);
}

kit::Plan Blueprint::plan() const {
  kit::Plan plan{weights.bytes(), scratch.bytes(), driver_bytes, caches.unit_bytes(kit::none)};
  for (uint32_t pool = 0; pool < model.pool_count; ++pool) {
    plan.page_bytes.push_back(caches.unit_bytes(pool) * (limits.page_size / page_tokens));
  }
  return plan;
}

}  // namespace engine::vulkan
