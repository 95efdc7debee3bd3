#include "core/cli/model_loading.hpp"

#include "core/base/format.hpp"
#include "core/cli/backend_request.hpp"
#include "core/cli/progress_bar.hpp"
#include "core/cli/terminal.hpp"

namespace engine::cli {

LoadedModel load_model(OpenModel model, const BackendFlags& flags, const GlobalFlags& global, Workload workload,
                       size_t prompt_tokens) {
  if (flags.context) workload.context = flags.context;
  std::string shown_stage;
  std::optional<ProgressBar> bar;
  const auto show = [&](std::string_view stage, uint64_t done, uint64_t total) {
    if (!bar || stage != shown_stage) {
      shown_stage = stage;
      bar.emplace(stage);
    }
    bar->update(done, total);
    if (done == total) bar->clear();
    return true;
  };
  return {std::move(model), {backend_request(flags, global), workload, prompt_tokens, show}};
}

std::string describe_model(const LoadedModel& model) {
  return printable(format("{} on {} ({})", model.network().name, model.device().id(), model.device().device().name));
}

Json result_json(const LoadedModel& model) {
  return Json::object()
      .set("model", model.network().name)
      .set("device", model.device().id())
      .set("device_name", model.device().device().name)
      .set("context", model.context())
      .set("start_seconds", model.start_seconds())
      .set("load_seconds", model.load_seconds());
}

}  // namespace engine::cli
