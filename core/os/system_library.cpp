#include "core/os/system_library.hpp"

#include "core/base/error.hpp"

namespace engine::os {
namespace {

platform::SharedLibrary load_first(const char* description, std::initializer_list<const char*> names) {
  std::string first_error;
  for (const char* name : names) {
    try {
      return platform::SharedLibrary(name);
    } catch (const platform::LoadError& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  fail("{}. Install {}.", first_error, description);
}

}  // namespace

SystemLibrary::SystemLibrary(const char* description, std::initializer_list<const char*> names)
    : library_(load_first(description, names)) {}

void* SystemLibrary::find(const char* function) const {
  void* address = library_.find(function);
  if (address == nullptr) fail("{} has no function {}; it may be too old", library_.path().string(), function);
  return address;
}

}  // namespace engine::os
