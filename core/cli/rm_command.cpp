#include "core/base/log.hpp"
#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/hub/cache.hpp"
#include "core/setup/model_name.hpp"

namespace engine::cli {
namespace {

class RemoveCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "hf:owner/repo:quant, or hf:owner/repo for all of its files").required();
  }

  void run(const GlobalFlags& global) override {
    const hub::Reference reference = hub::Reference::parse(expand_alias(model_, global.settings));
    const uint64_t freed = hub::RepositoryCache(reference.repository).remove(reference.variant);
    if (global.json) {
      print_json(Json::object().set("name", reference.text()).set("freed_bytes", freed));
    } else {
      log::info("removed {}, which frees {}", reference.text(), format_bytes(freed));
    }
  }

 private:
  std::string model_;
};

const Registration<RemoveCommand> registration("rm", "Remove a model from the Hugging Face cache");

}  // namespace
}  // namespace engine::cli
