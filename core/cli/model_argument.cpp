#include "core/cli/model_argument.hpp"

#include "core/cli/hub_output.hpp"

namespace engine::cli {

std::filesystem::path resolve_model(const std::string& name, const GlobalFlags& global) {
  return find_model(name, global.settings, show_download);
}

}  // namespace engine::cli
