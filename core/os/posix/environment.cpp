#include "core/os/environment.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>

namespace engine::os {

std::filesystem::path home_folder() {
  if (const auto home = variable("HOME")) return *home;
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

}  // namespace engine::os
