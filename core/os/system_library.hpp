#pragma once

#include <initializer_list>

#include "platform/shared_library.hpp"

namespace engine::os {

/// An optional library of the system, opened by its versioned name when first needed. It is never unloaded.
class SystemLibrary {
 public:
  /// Takes the first of the names that loads. If none does, the error asks the user to install `description`.
  SystemLibrary(const char* description, std::initializer_list<const char*> names);

  /// Throws if there is no such function.
  void* find(const char* function) const;

 private:
  platform::SharedLibrary library_;
};

}  // namespace engine::os

/// Declares a member that points to the function of that name in the member `library`, typed by its header.
#define ENGINE_IMPORT(function) \
  decltype(&::function) const function = reinterpret_cast<decltype(&::function)>(library.find(#function))
