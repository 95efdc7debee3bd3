#include "core/cli/model_loading.hpp"

#include "core/base/format.hpp"
#include "core/cli/progress_bar.hpp"
#include "core/cli/terminal.hpp"
#include "core/runtime/embedding.hpp"
#include "core/setup/backend_request.hpp"

namespace engine::cli {
namespace {

LoadOptions with_progress_bar(const BackendFlags& flags, const GlobalFlags& global, Workload workload,
                              size_t prompt_tokens) {
  if (prompt_tokens > 0) workload.revisits_prefixes = false;
  LoadOptions options = load_options(flags, global.settings, workload);
  options.prompt_tokens = prompt_tokens;
  options.progress = [shown_stage = std::string(), bar = std::shared_ptr<ProgressBar>()](
                         std::string_view stage, uint64_t done, uint64_t total) mutable {
    if (!bar || stage != shown_stage) {
      shown_stage = stage;
      bar.reset();
      bar = std::make_shared<ProgressBar>(stage);
    }
    bar->update(done, total);
    if (done == total) bar->clear();
    return true;
  };
  return options;
}

}  // namespace

LoadedModel load_model(OpenModel model, const BackendFlags& flags, const GlobalFlags& global, Workload workload,
                       size_t prompt_tokens, Task task) {
  require_task(model.network, task);
  return {std::move(model), with_progress_bar(flags, global, workload, prompt_tokens)};
}

std::vector<std::unique_ptr<LoadedModel>> load_models(std::vector<OpenModel> models, const BackendFlags& flags,
                                                      const GlobalFlags& global, Workload workload) {
  return LoadedModel::load_together(std::move(models), with_progress_bar(flags, global, workload, 0));
}

std::string describe_model(const LoadedModel& model) {
  std::string text = format("{} on {} ({})", model.network().name, model.device().id(), model.device().device().name);
  for (const DeviceUse& use : std::span(model.uses()).subspan(1)) text += " and " + use.device;
  return printable(text);
}

Json placement_json(const std::vector<DeviceUse>& uses) {
  Json placement = Json::array();
  for (const DeviceUse& use : uses) {
    placement.add(Json::object()
                      .set("device", use.device)
                      .set("layers", use.layers)
                      .set("expert_layers", use.expert_layers)
                      .set("weight_bytes", use.weight_bytes)
                      .set("cache_bytes", use.cache_bytes)
                      .set("working_bytes", use.working_bytes));
  }
  return placement;
}

Json result_json(const LoadedModel& model) {
  return Json::object()
      .set("model", model.network().name)
      .set("device", model.device().id())
      .set("device_name", model.device().device().name)
      .set("placement", placement_json(model.uses()))
      .set("context", model.context())
      .set("start_seconds", model.start_seconds())
      .set("load_seconds", model.load_seconds());
}

}  // namespace engine::cli
