#include "core/setup/model_name.hpp"

#include "core/base/error.hpp"
#include "core/hub/pull.hpp"
#include "core/os/environment.hpp"

namespace engine {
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

std::string expand_alias(const std::string& name, const config::Settings& settings) {
  const auto alias = settings.aliases.find(name);
  return alias == settings.aliases.end() ? name : alias->second;
}

std::filesystem::path find_model(const std::string& name, const config::Settings& settings,
                                 const hub::StartProgress& start_progress) {
  const std::string model = expand_alias(name, settings);
  if (model == "demo") return demo_model();
  if (model.starts_with(hub::scheme)) return hub::find_or_pull(hub::Reference::parse(model), start_progress).path;
  return local_model(model);
}

}  // namespace engine
