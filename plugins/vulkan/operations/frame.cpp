#include <algorithm>
#include <bit>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {

uint32_t Setup::threads(uint32_t wished) const {
  return std::clamp(std::bit_ceil(wished), target.subgroup, target.most_threads);
}

Frame::Frame(const Setup& setup, const Blueprint& blueprint, const StepLayout& layout, Recording& recording)
    : Setup(setup),
      blueprint(blueprint),
      layout(layout),
      recording(recording),
      step(blueprint.scratch.address(blueprint.step)),
      counters(blueprint.scratch.address(blueprint.workspace)),
      workspace(counters + counter_bytes) {}

Address Frame::address(kit::ValueId id) const {
  if (id == kit::none) return 0;
  if (const uint32_t constant = program.values[id].constant; constant != kit::none) {
    return blueprint.weights.floats(constant);
  }
  const auto input = std::ranges::find(program.inputs, id);
  if (input != program.inputs.end()) return step + layout.inputs[input - program.inputs.begin()];
  return blueprint.scratch.address(blueprint.values) + blueprint.programs[shape.program].values.offsets[id];
}

uint64_t workspace_bytes(const Setup& setup, const kit::Task& task) {
  if (const auto* projection = std::get_if<kit::Projection>(&task.work)) return workspace_bytes(setup, *projection);
  if (const auto* block = std::get_if<kit::AttentionBlock>(&task.work)) return workspace_bytes(setup, *block);
  if (const auto* block = std::get_if<kit::ExpertBlock>(&task.work)) return workspace_bytes(setup, *block);
  return 0;
}

void record(const Frame& frame, const kit::Task& task) {
  std::visit([&](const auto& work) { record(frame, work); }, task.work);
}

}  // namespace engine::vulkan
