#include "core/runtime/loaded_model.hpp"

#include <algorithm>
#include <mutex>

#include "core/backends/layers.hpp"
#include "core/backends/survey.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/models/quantised_model.hpp"
#include "core/runtime/stopwatch.hpp"

namespace engine {
namespace {

// With a prompt that is longer than the usual working context, the answer gets at least this much.
constexpr uint32_t room_to_answer = 2048;

void say_what_was_chosen(const LanguageModel& model, const Fit& fit, const LoadOptions& options) {
  if (!fit.shortage().empty()) log::warning("{}", fit.shortage());
  for (const DeviceUse& use : fit.uses()) log::info("{}", fit.describe(use));
  for (const std::string& id : options.backend.devices) {
    if (std::ranges::count(fit.uses(), id, &DeviceUse::device) == 0) log::info("{} is left unused", id);
  }
  const kit::Limits& limits = fit.capacity().limits;
  if (!options.workload.context && limits.context < model.trained_context) {
    log::info("the context is {} of the model's {} tokens, which is what fits", limits.context, model.trained_context);
  }
  if (limits.counts.sequences < options.workload.sequences) {
    log::warning("only {} of {} sequences fit side by side", limits.counts.sequences, options.workload.sequences);
  }
  log::debug("context {}, pages of {} tokens, {} slots, steps of up to {} tokens in {} sequences", limits.context,
             limits.page_size, fit.capacity().state.slots, limits.counts.tokens, limits.counts.sequences);
}

// An element is only the least precision that is allowed, so a plugin's plan must show whether it went down to it.
void warn_of_wide_caches(const Fit& fit, backends::DeviceSet& devices) {
  for (size_t side = 0; side < fit.placement().shares.size(); ++side) {
    if (!fit.placement().uses(side)) continue;
    kit::Model part = fit.placement().model_on(side);
    if (part.pool_count == 0) continue;
    kit::Backend& backend = devices[side].plugin_backend();
    const std::vector<uint64_t> narrow = backend.plan(part, fit.capacity().limits).page_bytes;
    set_cache_element(part, "f16");
    if (narrow != backend.plan(part, fit.capacity().limits).page_bytes) continue;
    log::warning("{} has no 8-bit cache for this model, and keeps a wider one", devices[side].id());
  }
}

bool has_experts(const OpenModel& model) { return !backends::Layers(model.network.graph).with_experts.empty(); }

// One context is given for all the models, and an embedder's is far shorter than that of a chat model beside it.
Workload workload_of(const OpenModel& model, Workload workload, size_t model_count) {
  if (workload.context && model_count > 1) {
    workload.context = std::min(*workload.context, model.network.trained_context);
  }
  return workload;
}

// All that can be refused or changed before a backend starts.
void prepare(OpenModel& model, const LoadOptions& options, size_t model_count) {
  const Workload workload = workload_of(model, options.workload, model_count);
  const uint32_t most_context = workload.context.value_or(model.network.trained_context);
  require_trained_context(model.network, most_context);
  if (options.prompt_tokens > 0) require_room_to_answer(options.prompt_tokens, most_context);
  if (options.cache_element) set_cache_element(model.network.graph, *options.cache_element);
  if (options.quantise_to) quantise_model(model.network, *options.quantise_to);
}

// After a failed load, takes the best device out of the ranking. False if there is no other, or the user has a say.
bool pass_over_best(backends::Survey& survey, const kit::Problem& problem) {
  const backends::Request& request = survey.request;
  const bool is_automatic = survey.named.empty() && !request.strict && request.gpu_layers.empty();
  if (!is_automatic || survey.ranking.size() < 2 || problem.reason == ENGINE_REASON_CANCELLED) return false;
  const backends::Candidate failed = survey.ranking.front();
  survey.plugins[failed.plugin].findings.devices[failed.device].problem = problem;
  survey.ranking.erase(survey.ranking.begin());
  log::warning("{} did not load the model, so {} is next [{}]: {}", survey.id(failed),
               survey.id(survey.ranking.front()), problem.reason, backends::as_sentences(problem));
  return true;
}

}  // namespace

OpenModel OpenModel::from(const ModelFiles& files) { return {build_language_model(files), Tokenizer::load(files)}; }

/// A model that has its devices and its share of their memory, and has yet to be loaded.
struct LoadedModel::Planned {
  Planned(const OpenModel& opened, backends::Survey& survey, const Workload& workload, size_t prompt_tokens)
      : model(opened),
        devices(survey),
        fit(model.network, devices, workload,
            static_cast<uint32_t>(std::min<size_t>(prompt_tokens + room_to_answer, kit::none))) {}

  const OpenModel& model;
  backends::DeviceSet devices;
  Fit fit;
};

std::vector<std::unique_ptr<LoadedModel::Planned>> LoadedModel::plan(std::span<const OpenModel> models,
                                                                     const LoadOptions& options,
                                                                     backends::Survey& survey) {
  static std::mutex planning;  // two fits at once would count on the same free memory
  const std::lock_guard lock(planning);
  std::vector<std::unique_ptr<Planned>> planned;
  planned.reserve(models.size());
  const bool any_has_experts = std::ranges::any_of(models, has_experts);
  for (const OpenModel& model : models) {
    // A fit refuses --cpu-experts for a dense model, which is right only if the flag is of no use to another.
    survey.request.cpu_experts = any_has_experts && !has_experts(model) ? std::nullopt : options.backend.cpu_experts;
    const Workload workload = workload_of(model, options.workload, models.size());
    planned.push_back(std::make_unique<Planned>(model, survey, workload, options.prompt_tokens));
  }
  for (size_t index = 0; index < planned.size(); ++index) {
    Fit& fit = planned[index]->fit;
    fit.grow(static_cast<uint32_t>(planned.size() - index));
    if (options.prompt_tokens > 0) require_room_to_answer(options.prompt_tokens, fit.capacity().limits.context);
  }
  return planned;
}

std::vector<std::unique_ptr<LoadedModel>> LoadedModel::load_together(std::vector<OpenModel> models,
                                                                     const LoadOptions& options) {
  for (OpenModel& model : models) prepare(model, options, models.size());
  const Stopwatch stopwatch;
  backends::Survey survey = backends::survey_plugins(options.backend);
  backends::say_what_is_skipped(survey);
  for (;;) {
    try {
      const std::vector<std::unique_ptr<Planned>> plans = plan(models, options, survey);
      const double start_seconds = stopwatch.seconds();
      std::vector<std::unique_ptr<LoadedModel>> loaded;
      for (const std::unique_ptr<Planned>& planned : plans) {
        if (models.size() > 1) log::info("loading {}", planned->model.network.name);
        loaded.emplace_back(new LoadedModel(*planned, options, start_seconds));
      }
      return loaded;
    } catch (const kit::Error& error) {
      if (!pass_over_best(survey, error.problem())) throw;
    }
  }
}

LoadedModel::LoadedModel(OpenModel model, const LoadOptions& options)
    : LoadedModel(std::move(*load_together({std::move(model)}, options).front())) {}

LoadedModel::LoadedModel(Planned& planned, const LoadOptions& options, double start_seconds)
    : model_(planned.model),
      main_side_(planned.fit.main_side()),
      uses_(planned.fit.uses()),
      start_seconds_(start_seconds) {
  const Stopwatch stopwatch;
  const Capacity& capacity = planned.fit.capacity();
  say_what_was_chosen(network(), planned.fit, options);
  if (options.cache_element == "q8") warn_of_wide_caches(planned.fit, planned.devices);

  devices_ = std::move(planned.devices).release();
  std::vector<backends::OpenDevice*> sides;
  sides.reserve(devices_.size());
  for (const auto& device : devices_) sides.push_back(device.get());
  const auto report_to = [&](const backends::Progress& progress) {
    for (backends::OpenDevice* device : sides) {
      if (device != nullptr) device->set_progress(progress);
    }
  };
  report_to(options.progress);
  executor_ = load_placed(planned.fit.placement(), sides, capacity.limits, *network().weights);
  scheduler_ = std::make_unique<Scheduler>(*executor_, capacity);
  report_to({});
  budget_.emplace(std::move(planned.fit).release());
  load_seconds_ = stopwatch.seconds();
}

void require_room_to_answer(size_t prompt_tokens, uint32_t context) {
  if (prompt_tokens == 0) bad_input("the prompt is empty");
  if (prompt_tokens < context) return;
  bad_input("the prompt has {} tokens, which leaves no room to answer in a context of {}", prompt_tokens, context);
}

}  // namespace engine
