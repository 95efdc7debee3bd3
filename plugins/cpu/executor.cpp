#include "executor.hpp"

#include <algorithm>
#include <engine/kit/error.hpp>

#include "attention.hpp"
#include "lone_nodes.hpp"
#include "projection.hpp"

namespace engine::cpu {

Executor::Executor(kit::Model model, const kit::Limits& limits, const Kernels& kernels, unsigned threads)
    : model_(std::move(model)), kernels_(kernels), threads_(threads), constants_(model_, kernels), slots_(model_) {
  for (const kit::Program& program : model_.programs) add_schedule(program, limits);
  for (kit::Cache& cache : model_.caches) {
    if (cache.kind == kit::CacheKind::slot) {
      // An empty one in no pool, so that the others keep their indices.
      caches_.emplace_back(kit::Cache{.pool = kit::none}, limits.page_size, kernels);
      continue;
    }
    if ((limits.page_size & page_sizes) == 0 || (limits.page_size & (limits.page_size - 1)) != 0) {
      throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT,
                       "the CPU backend does not offer pages of " + std::to_string(limits.page_size) + " tokens");
    }
    caches_.emplace_back(cache, limits.page_size, kernels);
  }
}

void Executor::add_schedule(const kit::Program& program, const kit::Limits& limits) {
  Schedule& schedule = schedules_.emplace_back(Schedule{kit::fuse(program), {}});
  schedule.layout = kit::plan_scratch(program, schedule.tasks, limits.counts, cache_line_bytes);
  value_bytes_ = std::max(value_bytes_, round_up(schedule.layout.bytes, cache_line_bytes));
  for (const kit::Task& task : schedule.tasks) {
    WorkspaceSize size;
    if (const auto* projection = std::get_if<kit::Projection>(&task.work)) {
      size = projection_workspace(*projection, program, limits.counts, constants_, kernels_);
    } else if (const auto* attention = std::get_if<kit::AttentionBlock>(&task.work)) {
      size = attention_workspace(*attention, limits, kernels_);
      if (attention->exact && attention->cache != kit::none) model_.caches[attention->cache].element = "f32";
    }
    workspace_size_ = {std::max(workspace_size_.shared, round_up(size.shared, cache_line_bytes)),
                       std::max(workspace_size_.each_thread, round_up(size.each_thread, cache_line_bytes))};
  }
}

kit::Plan Executor::plan() const {
  kit::Plan plan = {
      .weight_bytes = constants_.bytes(), .scratch_bytes = scratch_bytes(), .slot_bytes = slots_.slot_bytes()};
  plan.page_bytes.resize(model_.pool_count);
  for (const KvCache& cache : caches_) {
    if (cache.pool() != kit::none) plan.page_bytes[cache.pool()] += cache.page_bytes();
  }
  return plan;
}

void Executor::load(kit::Weights& weights, const kit::Host& host) {
  scratch_ = Memory(scratch_bytes(), "a step's values");
  constants_.load(model_, weights, pool_.emplace(threads_), host);
}

void Executor::reserve_state(const kit::StateSize& size) {
  cache_memory_.clear();
  slots_.reserve(size.slots);
  for (KvCache& cache : caches_) {
    if (cache.pool() == kit::none) continue;
    const size_t pages = size.pages[cache.pool()];
    cache.place(cache_memory_.emplace_back(pages * cache.page_bytes(), "the KV cache").data(), pages);
  }
}

std::vector<kit::Sample> Executor::wait(kit::Span<const kit::Span<std::byte>> outputs) {
  const kit::Step step = std::move(queue_.front());
  queue_.pop_front();
  const kit::Program& program = model_.programs[step.program];
  const Schedule& schedule = schedules_[step.program];
  const Frame frame = {kernels_, *pool_, constants_, program, schedule.layout, scratch_.data(), step, step.counts()};
  const auto bytes_of = [&](kit::ValueId value) { return reinterpret_cast<std::byte*>(frame.floats(value)); };

  for (const kit::Copy& copy : step.copies) {
    slots_.copy(copy);
    for (const KvCache& cache : caches_) {
      if (copy.pool != kit::none && cache.pool() == copy.pool) cache.copy_page(copy.source, copy.destination);
    }
  }
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    std::copy(step.inputs[i].begin(), step.inputs[i].end(), bytes_of(program.inputs[i]));
  }
  rotations_.clear();
  timer_.run(model_, step, schedule.tasks, [&](const kit::Task& task) { run(task, frame); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::copy_n(bytes_of(program.outputs[i]), outputs[i].size(), outputs[i].data());
  }
  return {};
}

void Executor::run(const kit::Task& task, const Frame& frame) {
  std::byte* shared = scratch_.data() + value_bytes_;
  const Workspace workspace = {shared, shared + workspace_size_.shared, workspace_size_.each_thread};
  if (const auto* projection = std::get_if<kit::Projection>(&task.work)) {
    run_projection(*projection, frame, workspace);
  } else if (const auto* attention = std::get_if<kit::AttentionBlock>(&task.work)) {
    run_attention(*attention, frame, workspace, caches_, rotations_);
  } else {
    const auto& node = std::get<kit::Node>(task.work);
    run_lone_node(node, frame, slots_.slots(node.cache));
  }
}

}  // namespace engine::cpu
