#include "executor.hpp"

#include <algorithm>
#include <engine/kit/error.hpp>

#include "attention.hpp"
#include "experts.hpp"
#include "lone_nodes.hpp"
#include "projection.hpp"

namespace engine::cpu {
namespace {

constexpr kit::Patterns patterns = {.norm_blocks = true, .expert_blocks = true, .value_norms = true, .factors = true};

WorkspaceSize workspace_of(const kit::Task& task, const Outline& outline, const kit::Limits& limits) {
  if (const auto* projection = std::get_if<kit::Projection>(&task.work))
    return projection_workspace(*projection, outline);
  if (const auto* experts = std::get_if<kit::ExpertBlock>(&task.work)) return experts_workspace(*experts, outline);
  if (const auto* norm = std::get_if<kit::NormBlock>(&task.work))
    return {0, outline.width(norm->input) * sizeof(float)};
  if (const auto* attention = std::get_if<kit::AttentionBlock>(&task.work)) {
    return attention_workspace(*attention, limits, outline.kernels);
  }
  const auto& node = std::get<kit::Node>(task.work);
  return node.cache == kit::none ? WorkspaceSize{} : recurrent_workspace(node, outline);
}

}  // namespace

Executor::Executor(kit::Model model, const kit::Limits& limits, const Kernels& kernels, unsigned threads)
    : model_(std::move(model)), kernels_(kernels), threads_(threads), constants_(model_, kernels) {
  for (const kit::Program& program : model_.programs) add_schedule(program, limits);
  for (uint32_t index = 0; index < model_.caches.size(); ++index) {
    const kit::Cache& cache = model_.caches[index];
    if (cache.kind == kit::CacheKind::slot) {
      slot_caches_.try_emplace(index, cache, kernels);
      continue;
    }
    if ((limits.page_size & page_sizes) == 0 || (limits.page_size & (limits.page_size - 1)) != 0) {
      throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT,
                       "the CPU backend does not offer pages of " + std::to_string(limits.page_size) + " tokens");
    }
    paged_caches_.try_emplace(index, cache, limits.page_size, kernels);
  }
}

void Executor::add_schedule(const kit::Program& program, const kit::Limits& limits) {
  Schedule& schedule = schedules_.emplace_back(Schedule{kit::fuse(program, patterns), {}});
  schedule.layout = kit::plan_scratch(program, schedule.tasks, limits.counts, cache_line_bytes);
  value_bytes_ = std::max(value_bytes_, round_up(schedule.layout.bytes, cache_line_bytes));
  for (const kit::Task& task : schedule.tasks) {
    const auto* attention = std::get_if<kit::AttentionBlock>(&task.work);
    if (attention != nullptr && attention->exact && attention->cache != kit::none) {
      model_.caches[attention->cache].element = "f32";
    }
    const WorkspaceSize size = workspace_of(task, {kernels_, constants_, program, limits.counts}, limits);
    workspace_size_ = {std::max(workspace_size_.shared, round_up(size.shared, cache_line_bytes)),
                       std::max(workspace_size_.each_thread, round_up(size.each_thread, cache_line_bytes))};
  }
}

kit::Plan Executor::plan() const {
  kit::Plan plan = {.weight_bytes = constants_.bytes(), .scratch_bytes = scratch_bytes()};
  plan.page_bytes.resize(model_.pool_count);
  for (const auto& [index, cache] : paged_caches_) plan.page_bytes[cache.pool()] += cache.page_bytes();
  for (const auto& [index, cache] : slot_caches_) plan.slot_bytes += cache.slot_bytes();
  return plan;
}

void Executor::load(kit::Weights& weights, const kit::Host& host) {
  scratch_ = Memory(scratch_bytes(), "a step's values");
  constants_.load(model_, weights, pool_.emplace(threads_), host);
}

void Executor::reserve_state(const kit::StateSize& size) {
  cache_memory_.clear();
  for (auto& [index, cache] : slot_caches_) cache.reserve(size.slots);
  for (auto& [index, cache] : paged_caches_) {
    const size_t pages = size.pages[cache.pool()];
    cache.place(cache_memory_.emplace_back(pages * cache.page_bytes(), "the KV cache").data(), pages);
  }
}

std::vector<kit::Sample> Executor::wait(kit::Span<const kit::Span<std::byte>> outputs) {
  const kit::Step step = std::move(queue_.front());
  queue_.pop_front();
  const kit::Program& program = model_.programs[step.program];
  const Schedule& schedule = schedules_[step.program];
  const Frame frame = {{kernels_, constants_, program, step.counts()}, *pool_, schedule.layout, scratch_.data(), step};
  const auto bytes_of = [&](kit::ValueId value) { return reinterpret_cast<std::byte*>(frame.floats(value)); };

  for (const kit::Copy& one : step.copies) copy(one);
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

void Executor::copy(const kit::Copy& copy) const {
  for (const auto& [index, cache] : slot_caches_) {
    if (copy.pool == kit::none) cache.copy_slot(copy.source, copy.destination);
  }
  for (const auto& [index, cache] : paged_caches_) {
    if (copy.pool == cache.pool()) cache.copy_page(copy.source, copy.destination);
  }
}

void Executor::run(const kit::Task& task, const Frame& frame) {
  std::byte* shared = scratch_.data() + value_bytes_;
  const Workspace workspace = {shared, shared + workspace_size_.shared, workspace_size_.each_thread};
  if (const auto* projection = std::get_if<kit::Projection>(&task.work)) {
    run_projection(*projection, frame, workspace);
  } else if (const auto* attention = std::get_if<kit::AttentionBlock>(&task.work)) {
    const KvCache* cache = attention->cache == kit::none ? nullptr : &paged_caches_.at(attention->cache);
    run_attention(*attention, frame, workspace, cache, rotations_);
  } else if (const auto* experts = std::get_if<kit::ExpertBlock>(&task.work)) {
    run_experts(*experts, frame, workspace);
  } else if (const auto* norm = std::get_if<kit::NormBlock>(&task.work)) {
    run_norm_block(*norm, frame, workspace);
  } else if (const auto& node = std::get<kit::Node>(task.work); node.cache != kit::none) {
    run_recurrent(node, frame, workspace, slot_caches_.at(node.cache));
  } else {
    run_lone_node(node, frame);
  }
}

}  // namespace engine::cpu
