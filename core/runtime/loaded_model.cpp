#include "core/runtime/loaded_model.hpp"

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/runtime/stopwatch.hpp"

namespace engine {

OpenModel OpenModel::open(const std::filesystem::path& path) {
  const ModelFiles files = ModelFiles::open(path);
  return {build_language_model(files), Tokenizer::load(files)};
}

LoadedModel::LoadedModel(OpenModel model, const LoadOptions& options) : model_(std::move(model)) {
  const uint32_t most_context = options.workload.context.value_or(network().trained_context);
  require_trained_context(network(), most_context);
  if (options.prompt_tokens > 0) require_room_to_answer(options.prompt_tokens, most_context);

  const Stopwatch stopwatch;
  device_ = backends::open_device(options.backend);
  start_seconds_ = stopwatch.seconds();

  const Capacity capacity = choose_capacity(network(), device_->backend(), device_->device(), options.workload);
  const kit::Limits& limits = capacity.limits;
  if (limits.context < most_context) {
    log::info("the context is {} of the model's {} tokens, which is what fits on {}", limits.context, most_context,
              device_->id());
    if (options.prompt_tokens > 0) require_room_to_answer(options.prompt_tokens, limits.context);
  }
  log::debug("context {}, {} pages of {} tokens, steps of up to {} tokens in {} sequences", limits.context,
             capacity.pages, limits.page_size, limits.counts.tokens, limits.counts.sequences);

  device_->set_progress(options.progress);
  executor_ = device_->backend().load(network().graph, limits, *network().weights);
  scheduler_ = std::make_unique<Scheduler>(*executor_, capacity);
  device_->set_progress({});
  load_seconds_ = stopwatch.seconds() - start_seconds_;
}

void require_room_to_answer(size_t prompt_tokens, uint32_t context) {
  if (prompt_tokens == 0) bad_input("the prompt is empty");
  if (prompt_tokens < context) return;
  bad_input("the prompt has {} tokens, which leaves no room to answer in a context of {}", prompt_tokens, context);
}

}  // namespace engine
