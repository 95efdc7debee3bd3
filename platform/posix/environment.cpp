#include "platform/environment.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

namespace engine::platform {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::filesystem::path own_file() {
  static const char within = 0;
  Dl_info information{};
  void* map = nullptr;
  dladdr1(&within, &information, &map, RTLD_DL_LINKMAP);
  const char* library = map != nullptr ? static_cast<link_map*>(map)->l_name : "";
  return *library != '\0' ? library : std::filesystem::read_symlink("/proc/self/exe");
}

}  // namespace engine::platform
