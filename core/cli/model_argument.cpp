#include "core/cli/model_argument.hpp"

#include "core/base/error.hpp"
#include "core/cli/hub_output.hpp"
#include "core/hub/pull.hpp"
#include "core/os/environment.hpp"

namespace engine::cli {
namespace {

std::filesystem::path demo_model() {
  std::filesystem::path path = os::install_prefix() / "share" / "engine" / "demo.gguf";
  if (!std::filesystem::exists(path)) bad_input("this installation lacks the demo model, {}", path.string());
  return path;
}

std::filesystem::path local_model(const std::string& model) {
  std::error_code error;
  if (std::filesystem::exists(model, error)) return model;
  if (error) bad_input("cannot open the model {}: {}", model, error.message());
  if (hub::is_repository_name(model) && !model.ends_with(".gguf")) {
    bad_input("the model '{0}' does not exist as a file or folder. For the one on the hub, write hf:{0}", model);
  }
  bad_input(
      "the model '{}' does not exist. MODEL is a GGUF file, a Hugging Face folder, hf:owner/repo[:quant], demo, or a "
      "configured alias.",
      model);
}

}  // namespace

std::string expand_alias(const std::string& name, const GlobalFlags& global) {
  const auto alias = global.settings.aliases.find(name);
  return alias == global.settings.aliases.end() ? name : alias->second;
}

std::filesystem::path resolve_model(const std::string& name, const GlobalFlags& global) {
  const std::string model = expand_alias(name, global);
  if (model == "demo") return demo_model();
  if (model.starts_with(hub::scheme)) return hub::find_or_pull(hub::Reference::parse(model), show_download).path;
  return local_model(model);
}

}  // namespace engine::cli
