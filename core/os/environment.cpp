#include "core/os/environment.hpp"

#include "platform/environment.hpp"
#include "platform/names.hpp"

namespace engine::os {
namespace {

namespace fs = std::filesystem;
using platform::is_windows;

fs::path user_folder(const char* name, const char* below_home) {
  const fs::path chosen = variable(name).value_or("");
  // XDG says to ignore a relative path.
  return chosen.is_absolute() ? chosen : home_folder() / fs::path(below_home).make_preferred();
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  std::optional<std::string> value = platform::variable(name);
  if (value && value->empty()) value.reset();
  return value;
}

fs::path cache_home() { return is_windows ? data_home() / "cache" : xdg_cache_home(); }

fs::path config_home() {
  return is_windows ? user_folder("APPDATA", "AppData/Roaming") : user_folder("XDG_CONFIG_HOME", ".config");
}

fs::path data_home() {
  return is_windows ? user_folder("LOCALAPPDATA", "AppData/Local") : user_folder("XDG_DATA_HOME", ".local/share");
}

fs::path xdg_cache_home() { return user_folder("XDG_CACHE_HOME", ".cache"); }

fs::path install_prefix() { return fs::canonical(platform::own_file()).parent_path().parent_path(); }

}  // namespace engine::os
