#include "core/cli/model_argument.hpp"

#include "core/base/error.hpp"
#include "core/cli/hub_output.hpp"
#include "core/setup/model_name.hpp"

namespace engine::cli {

ModelFiles open_model_files(const std::string& name, const GlobalFlags& global) {
  const std::filesystem::path path = find_model(name, global.settings, show_download);
  try {
    return ModelFiles::open(path);
  } catch (const Error& error) {
    if (error.fault() != Fault::input || !expand_alias(name, global.settings).starts_with(hub::scheme)) throw;
    bad_input("{}\n`engine pull {}` checks the cached files, and fetches a damaged one again.", error.what(), name);
  }
}

}  // namespace engine::cli
