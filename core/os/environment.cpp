#include "core/os/environment.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace engine::os {
namespace {

std::filesystem::path user_folder(const char* name, const char* below_home) {
  const std::filesystem::path chosen = variable(name).value_or("");
  return chosen.is_absolute() ? chosen : home_folder() / below_home;  // XDG says to ignore a relative path
}

std::filesystem::path own_file() {
  Dl_info information{};
  void* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &information, &map, RTLD_DL_LINKMAP);
  const char* library = map != nullptr ? static_cast<link_map*>(map)->l_name : "";
  return std::filesystem::canonical(*library != '\0' ? library : "/proc/self/exe");
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path home_folder() {
  if (const auto home = variable("HOME")) return *home;
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

std::filesystem::path cache_home() { return user_folder("XDG_CACHE_HOME", ".cache"); }
std::filesystem::path config_home() { return user_folder("XDG_CONFIG_HOME", ".config"); }
std::filesystem::path data_home() { return user_folder("XDG_DATA_HOME", ".local/share"); }

std::filesystem::path install_prefix() { return own_file().parent_path().parent_path(); }

}  // namespace engine::os
