#include "core/cli/command.hpp"
#include "core/cli/hub_output.hpp"
#include "core/cli/terminal.hpp"
#include "core/hub/pull.hpp"
#include "core/setup/model_name.hpp"

namespace engine::cli {
namespace {

class PullCommand : public Command {
 public:
  void describe(Flags& flags) override { flags.add("MODEL", model_, "hf:owner/repo[:quant]").required(); }

  void run(const GlobalFlags& global) override {
    const hub::CachedModel model =
        hub::pull(hub::Reference::parse(expand_alias(model_, global.settings)), show_download);
    if (global.json) {
      print_json(to_json(model));
    } else {
      print_untrusted(model.path.string() + "\n");
    }
  }

 private:
  std::string model_;
};

const Registration<PullCommand> registration("pull", "Download or update a model, and print its path");

}  // namespace
}  // namespace engine::cli
