#include <algorithm>

#include "core/base/log.hpp"
#include "core/cli/command.hpp"
#include "core/cli/hub_output.hpp"
#include "core/cli/terminal.hpp"
#include "core/hub/settings.hpp"

namespace engine::cli {
namespace {

class ListCommand : public Command {
 public:
  void describe(Flags& /*flags*/) override {}

  void run(const GlobalFlags& global) override {
    const std::vector<hub::CachedModel> models = hub::cached_models();
    const std::string cache = hub::cache_folder().string();
    if (global.json) {
      Json entries = Json::array();
      for (const hub::CachedModel& model : models) entries.add(to_json(model));
      print_json(Json::object().set("cache", cache).set("models", entries));
      return;
    }
    if (models.empty()) log::info("There are no models in {}. Fetch one with `engine pull hf:owner/repo`.", cache);
    size_t width = 0;
    for (const hub::CachedModel& model : models) width = std::max(width, model.reference.text().size());
    for (const hub::CachedModel& model : models) {
      print_untrusted(format("{:<{}}  {:>10}\n", model.reference.text(), width, format_bytes(model.bytes)));
    }
  }
};

const Registration<ListCommand> registration("list", "List the models in the Hugging Face cache");

}  // namespace
}  // namespace engine::cli
