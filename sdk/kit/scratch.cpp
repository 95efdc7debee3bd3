#include <algorithm>
#include <engine/kit/scratch.hpp>

namespace engine::kit {
namespace {

struct Tenant {
  size_t begin;
  size_t end;
  size_t last_task;
};

// Takes the lowest gap that fits. Few values are alive at once, so a sorted list serves.
size_t place(std::vector<Tenant>& tenants, size_t bytes, size_t last_task) {
  size_t begin = 0;
  auto next = tenants.begin();
  for (; next != tenants.end() && next->begin - begin < bytes; ++next) begin = next->end;
  tenants.insert(next, {begin, begin + bytes, last_task});
  return begin;
}

}  // namespace

ScratchLayout plan_scratch(const Program& program, const std::vector<Task>& tasks, const Counts& most,
                           size_t alignment) {
  std::vector<size_t> last_task(program.values.size());
  for (size_t index = 0; index < tasks.size(); ++index) {
    for (const ValueId id : tasks[index].writes) last_task[id] = index;
    for (const ValueId id : tasks[index].reads) last_task[id] = index;
  }
  ScratchLayout layout;
  layout.offsets.assign(program.values.size(), ScratchLayout::unplaced);
  std::vector<Tenant> tenants;
  const auto admit = [&](ValueId id, size_t until) {
    if (layout.offsets[id] != ScratchLayout::unplaced) return;
    const size_t bytes = (program.values[id].bytes(most) + alignment - 1) / alignment * alignment;
    layout.offsets[id] = place(tenants, bytes, until);
    layout.bytes = std::max(layout.bytes, layout.offsets[id] + bytes);
  };
  for (const ValueId id : program.inputs) admit(id, tasks.size());
  for (const ValueId id : program.outputs) admit(id, tasks.size());
  for (size_t index = 0; index < tasks.size(); ++index) {
    for (const ValueId id : tasks[index].writes) admit(id, last_task[id]);
    const auto leaves = [&](const Tenant& tenant) { return tenant.last_task <= index; };
    tenants.erase(std::remove_if(tenants.begin(), tenants.end(), leaves), tenants.end());
  }
  return layout;
}

}  // namespace engine::kit
