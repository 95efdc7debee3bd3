#include "core/os/system_library.hpp"

#include <dlfcn.h>

#include "core/base/error.hpp"

namespace engine::os {

SystemLibrary::SystemLibrary(const char* description, std::initializer_list<const char*> names) {
  std::string first_error;
  for (const char* name : names) {
    name_ = name;
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  fail("cannot load {}. Install {}.", first_error, description);
}

void* SystemLibrary::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) fail("{} has no function {}; it may be too old", name_, function);
  return address;
}

}  // namespace engine::os
