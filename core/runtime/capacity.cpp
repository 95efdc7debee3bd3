#include "core/runtime/capacity.hpp"

#include <algorithm>
#include <bit>

#include "core/backends/partition.hpp"
#include "core/base/error.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/page_pool.hpp"

namespace engine {
namespace {

constexpr uint32_t preferred_page_size = 64;  // a whole tile of attention, and little waste at a sequence's end
constexpr uint32_t default_step_tokens = 512;
constexpr uint32_t states_for_each_sequence = 2;  // its latest, and one from which the next turn can start

// The nearest that all offer, preferring a smaller one.
uint32_t choose_page_size(std::span<const kit::Device* const> devices) {
  uint32_t offered = ~0U;
  for (const kit::Device* device : devices) {
    if (device->page_sizes != 0) offered &= device->page_sizes;
    if (offered == 0) bad_input("{} has no size of cache page in common with the model's other devices", device->name);
  }
  const uint32_t up_to_preferred = offered & (2 * preferred_page_size - 1);
  return up_to_preferred != 0 ? std::bit_floor(up_to_preferred) : uint32_t{1} << std::countr_zero(offered);
}

kit::StateSize state_for(const LanguageModel& model, const Workload& workload, const Room& room,
                         const kit::Limits& limits) {
  const uint32_t page_size = limits.page_size;
  const uint64_t sequences = room.sequences;
  const uint32_t each = std::min(workload.tokens_per_sequence.value_or(room.context), room.context);
  const uint64_t wanted =
      workload.elastic ? pages_for(room.cache_tokens, page_size) : sequences * pages_for(each, page_size);
  const uint64_t whole = std::max(pages_for(room.context, page_size), wanted);
  if (whole >= kit::none) bad_input("{} sequences of {} tokens are more than a cache can hold", sequences, each);

  kit::StateSize state;
  for (const uint32_t window : model.pool_windows) {
    const uint64_t one_window = pages_for(window, page_size) + 2;  // it lies across page boundaries, and moves on
    const uint64_t windowed = sequences * states_for_each_sequence * one_window +
                              pages_for(uint64_t{limits.counts.tokens} + room.history, page_size);
    state.pages.push_back(static_cast<uint32_t>(window == 0 ? whole : std::min(whole, windowed)));
  }
  if (backends::has_cache(model.graph, kit::CacheKind::slot)) {
    state.slots = room.sequences * states_for_each_sequence + room.history / checkpoint_interval;
  }
  return state;
}

}  // namespace

uint64_t least_pages(uint32_t window, const kit::Limits& limits) {
  const uint64_t whole = pages_for(limits.context, limits.page_size);
  return window == 0 ? whole
                     : std::min(whole, pages_for(uint64_t{window} - 1 + limits.counts.tokens, limits.page_size) + 1);
}

Capacity capacity_for(const LanguageModel& model, const Workload& workload, const Room& room,
                      std::span<const kit::Device* const> devices) {
  const kit::Program& program = model.graph.programs.front();
  const kit::Value& output = program.values[program.outputs.front()];
  Capacity capacity{.windows = model.pool_windows,
                    .vocabulary_size = model.vocabulary_size,
                    .vector_size = model.task == Task::generate ? 0 : static_cast<uint32_t>(output.width()),
                    .pools_sequences = output.axis == kit::Axis::sequences,
                    .takes_token_types = program.inputs.size() > 2};

  const uint32_t preferred = devices.empty() ? 0 : std::min(devices.front()->step_tokens, room.step_tokens);
  const uint32_t step_tokens = std::max({preferred != 0 ? preferred : default_step_tokens, workload.step_tokens,
                                         room.sequences, capacity.pools_sequences ? room.context : 0});
  const auto tokens = static_cast<uint32_t>(std::min<uint64_t>(step_tokens, uint64_t{room.context} * room.sequences));
  capacity.limits = {.counts = {tokens, std::clamp(workload.wanted_rows, room.sequences, tokens), room.sequences},
                     .context = room.context,
                     .page_size = choose_page_size(devices)};
  capacity.state = state_for(model, workload, room, capacity.limits);
  return capacity;
}

void require_trained_context(const LanguageModel& model, uint64_t context) {
  if (context <= model.trained_context) return;
  bad_input("a context of {} tokens is beyond the {} that this model was trained for", context, model.trained_context);
}

}  // namespace engine
