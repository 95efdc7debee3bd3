#include "core/runtime/fit.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"

namespace engine {
namespace {

using backends::MemoryBudget;
using backends::Placement;
using backends::Split;

constexpr size_t cpu_side = backends::DeviceSet::cpu_side;
constexpr uint32_t working_context = 16384;
constexpr uint32_t working_sequences = 4;  // of an elastic workload
constexpr uint32_t context_without_memory_figures = 4096;
constexpr uint32_t context_step = 64;
constexpr uint32_t most_history = 4096;  // tokens, for each of up to `working_sequences`
constexpr uint64_t most_cache_tokens = uint64_t{1} << 30;

/// The largest of `least`, `most` and the multiples of `step` between them that `holds` is true of, given that it is
/// true up to some point. `least` is taken on trust.
template <typename Predicate>
uint32_t largest(uint32_t least, uint32_t most, uint32_t step, const Predicate& holds) {
  if (most <= least) return least;
  if (holds(most)) return most;
  uint32_t good = least / step;
  uint32_t bad = (most - 1) / step + 1;
  while (bad - good > 1) {
    const uint32_t middle = std::midpoint(good, bad);
    (holds(middle * step) ? good : bad) = middle;
  }
  return std::max(least, good * step);
}

uint32_t layers_in(const Split& split) { return std::accumulate(split.gpu_layers.begin(), split.gpu_layers.end(), 0U); }

uint32_t most_context(const LanguageModel& model, const Workload& workload) {
  return workload.context.value_or(std::min(model.trained_context, workload.cache_tokens.value_or(~0U)));
}

std::string itemise(const DeviceUse& use) {
  return format("{} of weights, {} of cache, {} to work in", format_bytes(use.weight_bytes),
                format_bytes(use.cache_bytes), format_bytes(use.working_bytes));
}

}  // namespace

Fit::Fit(const LanguageModel& model, backends::DeviceSet& devices, const Workload& workload, uint32_t least_context)
    : model_(model), devices_(devices), workload_(workload), placer_(model.graph, devices) {
  check_overrides();
  const bool has_figures = budget_.available(devices, std::min<size_t>(devices.gpus(), 1)) != MemoryBudget::unlimited;
  const uint32_t working = std::max(has_figures ? working_context : context_without_memory_figures, least_context);
  room_ = {.context = workload.context.value_or(std::min(working, most_context(model, workload))),
           .sequences = workload.elastic ? std::min(workload.sequences, working_sequences) : workload.sequences,
           .cache_tokens = workload.cache_tokens.value_or(0)};
  if (!has_figures) workload_.context = room_.context;

  Estimate chosen = try_room(room_);
  if (!chosen.fits && workload.elastic) {
    room_.sequences = 1;
    chosen = try_room(room_);
  }
  if (!chosen.fits) {
    Room smaller = room_;
    const auto fits = [&](uint32_t context) {
      smaller.context = context;
      return try_room(smaller).fits;
    };
    const uint32_t context = largest(0, room_.context, context_step, fits);
    if (workload.context) refuse(chosen, context);
    room_.context = context != 0 ? context : std::min(context_step, room_.context);
    chosen = try_room(room_);
    if (!chosen.fits) refuse(chosen, 0);
  }
  settle(std::move(chosen));
}

void Fit::check_overrides() {
  require_trained_context(model_, most_context(model_, workload_));
  if (workload_.cache_tokens && workload_.context > workload_.cache_tokens) {
    bad_input("a cache of {} tokens cannot hold a context of {}", *workload_.cache_tokens, *workload_.context);
  }
  const backends::Request& request = devices_.request();
  if (request.cpu_experts > 0U && placer_.layers().with_experts.empty()) {
    bad_input("--cpu-experts was given, but {} has no experts", model_.name);
  }
  const std::vector<uint32_t>& layers = request.gpu_layers;
  if (layers.empty() || (devices_.gpus() == 0 && layers == std::vector{0U})) return;
  while (devices_.gpus() < layers.size() && devices_.open_another_gpu()) {
  }
  if (layers.size() == devices_.gpus()) return;
  bad_input("--gpu-layers takes a number for each GPU in use; it has {}, and there are {}", layers.size(),
            devices_.gpus());
}

std::vector<size_t> Fit::sides_of(const Placement& placement) const {
  std::vector<size_t> sides;
  for (size_t number = 1; number <= placement.shares.size(); ++number) {
    const size_t side = number % placement.shares.size();
    if (placement.uses(side) || placement.shares[side].layers > 0) sides.push_back(side);
  }
  return sides;
}

Fit::Estimate Fit::estimate(const Placement& placement, const Room& room, size_t last_side) {
  std::vector<size_t> sides = sides_of(placement);
  if (last_side != cpu_side) std::erase_if(sides, [&](size_t side) { return side == cpu_side || side > last_side; });
  std::vector<const kit::Device*> described;
  described.reserve(sides.size());
  for (const size_t side : sides) described.push_back(&devices_[side].device());

  Estimate result{capacity_for(model_, workload_, room, described)};
  const kit::StateSize& state = result.capacity.state;
  MemoryBudget trial;
  for (const size_t side : sides) {
    backends::OpenDevice& device = devices_[side];
    kit::Plan plan;
    if (placement.uses(side)) {
      plan = device.plugin_backend().plan(placement.model_on(side), result.capacity.limits);
    }
    const uint64_t cache_bytes = std::inner_product(plan.page_bytes.begin(), plan.page_bytes.end(), state.pages.begin(),
                                                    plan.slot_bytes * state.slots);
    const Placement::Share& share = placement.shares[side];
    const DeviceUse& use =
        result.uses.emplace_back(DeviceUse{device.id(), share.layers, share.expert_layers, plan.weight_bytes,
                                           cache_bytes, plan.scratch_bytes + plan.driver_bytes});
    result.available.push_back(trial.available(devices_, side));
    result.fits = result.fits && use.bytes() <= result.available.back();
    trial.charge(device, use.bytes());
  }
  return result;
}

bool Fit::gpus_hold(const Split& split, const Room& room) {
  return estimate(placer_.place(split), room, split.gpu_layers.size()).fits;
}

Split Fit::fill_gpus(Split split, const Room& room) {
  while (split.gpu_layers.size() < devices_.gpus()) {
    const uint32_t left = placer_.layers().count - layers_in(split);
    split.gpu_layers.push_back(0);
    const uint32_t taken = largest(0, left, 1, [&](uint32_t layers) {
      split.gpu_layers.back() = layers;
      return gpus_hold(split, room);
    });
    split.gpu_layers.back() = taken;
  }
  return split;
}

// That leaves each GPU room for its layers' share of a longer context.
Split Fit::in_proportion(Split split) {
  std::vector<double> available;
  for (size_t side = 1; side < devices_.sides(); ++side) {
    available.push_back(static_cast<double>(budget_.available(devices_, side)) + 1);
  }
  uint32_t left = placer_.layers().count;
  for (auto gpu = available.begin(); gpu != available.end(); ++gpu) {
    const auto share = static_cast<uint32_t>(std::lround(left * *gpu / std::accumulate(gpu, available.end(), 0.0)));
    // A GPU that was named gets a layer, however small it is beside the others.
    const auto later = static_cast<uint32_t>(available.end() - gpu - 1);
    left -= split.gpu_layers.emplace_back(left > later ? std::clamp(share, 1U, left - later) : std::min(left, 1U));
  }
  return split;
}

Split Fit::as_requested(Split split) const {
  for (const uint32_t layers : devices_.request().gpu_layers) {
    split.gpu_layers.push_back(std::min(layers, placer_.layers().count - layers_in(split)));
  }
  return split;
}

// All of the layers, or as many as the user asked for.
std::optional<Split> Fit::keep_layers_on_gpus(const Split& split, const Room& room) {
  const bool is_requested = !devices_.request().gpu_layers.empty();
  if (Split even = is_requested ? as_requested(split) : in_proportion(split); gpus_hold(even, room)) return even;
  if (is_requested || devices_.gpus() == 1) return std::nullopt;
  Split filled = fill_gpus(split, room);
  return layers_in(filled) == placer_.layers().count ? std::optional(filled) : std::nullopt;
}

// If nothing fits, the split that comes nearest.
Split Fit::choose_split(const Room& room) {
  shortage_.clear();
  if (devices_.gpus() == 0) return {};
  const backends::Request& request = devices_.request();
  const bool is_requested = !request.gpu_layers.empty();
  const Split split{.cpu_experts =
                        std::min<uint32_t>(request.cpu_experts.value_or(0), placer_.layers().with_experts.size())};
  do {
    if (auto whole = keep_layers_on_gpus(split, room)) return *whole;
  } while (!is_requested && devices_.open_another_gpu());

  const bool may_spill = !request.strict || std::ranges::count(request.devices, backends::DeviceSet::cpu_id) > 0;
  if (may_spill && devices_.cpu_starts()) {
    Split spilt = spill_to_cpu(split, room);
    const bool is_named = request.backend || !request.devices.empty();
    if (is_named && layers_in(spilt) == 0) spilt.gpu_layers.front() = 1;  // it must get some of the work
    return spilt;
  }
  return is_requested ? as_requested(split) : in_proportion(split);
}

Split Fit::spill_to_cpu(Split split, const Room& room) {
  std::vector<std::string> gpus;
  for (size_t side = 1; side < devices_.sides(); ++side) {
    gpus.push_back(
        format("the {} available on {}", format_bytes(budget_.available(devices_, side)), devices_[side].id()));
  }
  shortage_ = format("with a context of {} tokens, {} does not fit {}, so the CPU takes the rest", room.context,
                     model_.name, join(gpus, " and "));

  const backends::Request& request = devices_.request();
  split.cpu_tables = true;
  if (!request.cpu_experts) {
    const auto expert_layers = static_cast<uint32_t>(placer_.layers().with_experts.size());
    const uint32_t staying = largest(0, expert_layers, 1, [&](uint32_t layers) {
      split.cpu_experts = expert_layers - layers;
      return keep_layers_on_gpus(split, room).has_value();
    });
    split.cpu_experts = expert_layers - staying;
  }
  if (auto whole = keep_layers_on_gpus(split, room)) return *whole;
  return request.gpu_layers.empty() ? fill_gpus(split, room) : as_requested(split);
}

Fit::Estimate Fit::try_room(const Room& room) {
  placement_ = placer_.place(choose_split(room));
  placer_.check_cpu_part(placement_);
  return estimate(placement_, room);
}

void Fit::refuse(const Estimate& estimate, uint32_t fitting_context) const {
  size_t index = 0;
  while (estimate.uses[index].bytes() <= estimate.available[index]) ++index;
  const DeviceUse& use = estimate.uses[index];
  std::string elsewhere;
  for (const DeviceUse& other : estimate.uses) {
    if (&other != &use) elsewhere += format(" and {} on {}", format_bytes(other.bytes()), other.device);
  }
  const kit::Limits& limits = estimate.capacity.limits;
  const backends::Request& request = devices_.request();
  const bool is_gpu = use.device != backends::DeviceSet::cpu_id;
  const char* remedy = is_gpu && !request.gpu_layers.empty() ? "Lower --gpu-layers, or leave it out."
                       : is_gpu && request.strict            ? "Without --strict, the CPU could take some of it."
                                                             : "Use a smaller model or encoding, or free some memory.";
  bad_input("with a context of {} tokens{}, {} needs {} on {} ({}){}, but {} has {} available{}. {}", limits.context,
            limits.counts.sequences > 1 ? format(" and {} sequences", limits.counts.sequences) : "", model_.name,
            format_bytes(use.bytes()), use.device, itemise(use), elsewhere, use.device,
            format_bytes(estimate.available[index]), request.memory_limits.empty() ? "" : " under --memory-limit",
            fitting_context > 0 ? format("A context of {} fits.", fitting_context) : remedy);
}

void Fit::settle(Estimate estimate) {
  capacity_ = std::move(estimate.capacity);
  uses_ = std::move(estimate.uses);
  const std::vector<size_t> sides = sides_of(placement_);
  for (size_t index = 0; index < sides.size(); ++index) budget_.charge(devices_[sides[index]], uses_[index].bytes());
  budget_.commit();
}

void Fit::grow(uint32_t sharers) {
  budget_.withdraw();
  const std::vector<size_t> sides = sides_of(placement_);
  // `parts` divides this model's share of what remains, so that what grows first leaves some for the rest.
  const auto raise = [&](uint32_t Room::* size, uint64_t most, uint32_t step, uint32_t parts) {
    const auto fits = [&](uint32_t value) {
      Room room = room_;
      room.*size = value;
      const Estimate larger = estimate(placement_, room);
      for (size_t index = 0; larger.fits && index < sides.size(); ++index) {
        // A busy cache comes to be touched in full, and the rest of the machine needs memory too.
        const bool is_spared =
            workload_.elastic && devices_[sides[index]].device().kind != kit::DeviceKind::discrete_gpu;
        const uint64_t base = std::min(uses_[index].bytes(), larger.available[index]);
        const uint64_t share = (larger.available[index] - base) / sharers / parts / (is_spared ? 2 : 1);
        if (larger.uses[index].bytes() > base + share) return false;
      }
      return larger.fits;
    };
    room_.*size = largest(room_.*size, static_cast<uint32_t>(most), step, fits);
  };

  const bool generates = model_.task == Task::generate;
  const bool forgets = capacity_.state.slots > 0 || std::ranges::any_of(capacity_.windows, std::identity());
  raise(&Room::sequences, workload_.sequences, 1, 2);
  if (generates && forgets && workload_.revisits_prefixes) {
    const uint32_t each = std::min(most_history, most_context(model_, workload_));
    raise(&Room::history, each * std::min(room_.sequences, working_sequences), checkpoint_interval, 2);
  }
  // Longer steps gain a few percent, which is worth only a little of the context.
  raise(&Room::step_tokens, devices_[main_side()].device().step_tokens, room_.step_tokens, 16);
  raise(&Room::context, most_context(model_, workload_), context_step, 1);
  if (generates && workload_.elastic && !workload_.cache_tokens) {
    raise(&Room::cache_tokens, std::min(uint64_t{room_.context} * room_.sequences, most_cache_tokens), context_step, 1);
  }
  settle(estimate(placement_, room_));
}

std::string Fit::describe(const DeviceUse& use) const {
  const backends::Layers& layers = placer_.layers();
  std::vector<std::string> parts;
  if (use.layers == layers.count) {
    parts.push_back(format("all {} layers", layers.count));
  } else if (use.layers > 0) {
    parts.push_back(format("{} of {} layers", use.layers, layers.count));
  }
  if (uses_.size() > 1 && !layers.with_experts.empty() && use.layers + use.expert_layers > 0) {
    parts.push_back(format("the experts of {} layer{}", use.expert_layers, use.expert_layers == 1 ? "" : "s"));
  }
  const std::string part = parts.empty() ? "no whole layer" : join(parts, " and ");
  return format("{} takes {}: {}", use.device, part, itemise(use));
}

void set_cache_element(kit::Model& graph, const std::string& element) {
  for (kit::Cache& cache : graph.caches) {
    if (cache.kind == kit::CacheKind::paged) cache.element = element;
  }
}

}  // namespace engine
