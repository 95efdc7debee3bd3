#include "core/runtime/capacity.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/page_pool.hpp"

namespace engine {
namespace {

constexpr uint32_t preferred_page_size = 64;  // a whole tile of attention, and little waste at a sequence's end
constexpr uint32_t default_step_tokens = 512;
constexpr uint32_t context_without_memory_figures = 4096;
constexpr uint64_t most_spare_bytes = uint64_t{1} << 30;

// The nearest on offer, preferring a smaller one.
uint32_t choose_page_size(uint32_t offered) {
  if (offered == 0) return preferred_page_size;
  const uint32_t up_to_preferred = offered & (2 * preferred_page_size - 1);
  return up_to_preferred != 0 ? std::bit_floor(up_to_preferred) : uint32_t{1} << std::countr_zero(offered);
}

Capacity capacity_at(uint32_t context, const LanguageModel& model, const kit::Device& device,
                     const Workload& workload) {
  const uint32_t page_size = choose_page_size(device.page_sizes);
  const uint64_t sequences = workload.sequences;
  const uint32_t step_tokens = device.step_tokens != 0 ? device.step_tokens : default_step_tokens;
  const auto tokens = static_cast<uint32_t>(
      std::min<uint64_t>(std::max({step_tokens, workload.step_tokens, workload.sequences}), context * sequences));
  const uint32_t wanted = std::clamp(workload.wanted_rows, workload.sequences, tokens);
  const uint32_t each = std::min(workload.tokens_per_sequence.value_or(context), context);
  const uint64_t pages = std::max(pages_for(context, page_size), sequences * pages_for(each, page_size));
  if (pages >= kit::none) bad_input("{} sequences of {} tokens are more than a cache can hold", sequences, each);
  return {.limits = {.counts = {tokens, wanted, workload.sequences}, .context = context, .page_size = page_size},
          .pages = static_cast<uint32_t>(pages),
          .pools = model.graph.pool_count,
          .vocabulary_size = model.vocabulary_size};
}

struct Need {
  uint64_t weights = 0;
  uint64_t cache = 0;
  uint64_t working = 0;

  uint64_t total() const { return weights + cache + working; }
};

Need need_of(const Capacity& capacity, const LanguageModel& model, kit::Backend& backend) {
  const kit::Plan plan = backend.plan(model.graph, capacity.limits);
  const uint64_t page_bytes = std::accumulate(plan.page_bytes.begin(), plan.page_bytes.end(), uint64_t{0});
  return {plan.weight_bytes, page_bytes * capacity.pages, plan.scratch_bytes + plan.driver_bytes};
}

bool reports_memory(const kit::Device& device) { return device.total_bytes != 0; }

}  // namespace

void require_trained_context(const LanguageModel& model, uint64_t context) {
  if (context <= model.trained_context) return;
  bad_input("a context of {} tokens is beyond the {} that this model was trained for", context, model.trained_context);
}

uint32_t largest_context(const LanguageModel& model, kit::Backend& backend, const kit::Device& device,
                         const Workload& workload) {
  if (!reports_memory(device)) return std::min(model.trained_context, context_without_memory_figures);
  // Free memory is a snapshot, and allocators round up.
  const uint64_t budget = device.free_bytes - std::min(device.free_bytes / 16, most_spare_bytes);
  const auto fits = [&](uint32_t context) {
    return need_of(capacity_at(context, model, device, workload), model, backend).total() <= budget;
  };
  if (fits(model.trained_context)) return model.trained_context;

  const uint32_t page_size = choose_page_size(device.page_sizes);
  uint32_t fitting_pages = 0;
  auto too_many_pages = static_cast<uint32_t>(pages_for(model.trained_context, page_size));
  while (too_many_pages - fitting_pages > 1) {
    const uint32_t middle = std::midpoint(fitting_pages, too_many_pages);
    (fits(middle * page_size) ? fitting_pages : too_many_pages) = middle;
  }
  return fitting_pages * page_size;
}

Capacity choose_capacity(const LanguageModel& model, kit::Backend& backend, const kit::Device& device,
                         const Workload& workload) {
  uint32_t context = workload.context ? *workload.context : largest_context(model, backend, device, workload);
  if (context == 0) context = std::min(choose_page_size(device.page_sizes), model.trained_context);
  require_trained_context(model, context);
  const Capacity capacity = capacity_at(context, model, device, workload);
  const Need need = need_of(capacity, model, backend);
  if (!reports_memory(device) || need.total() <= device.free_bytes) return capacity;

  const uint32_t largest = largest_context(model, backend, device, workload);
  bad_input(
      "with a context of {} tokens{} this model needs {} ({} of weights, {} of cache, {} to work in), but {} has {} "
      "free. {}",
      context, workload.sequences > 1 ? format(" and {} sequences", workload.sequences) : "",
      format_bytes(need.total()), format_bytes(need.weights), format_bytes(need.cache), format_bytes(need.working),
      device.name, format_bytes(device.free_bytes),
      largest > 0 ? format("A context of {} fits.", largest) : "Use a smaller model or another --backend.");
}

}  // namespace engine
