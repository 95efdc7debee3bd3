#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "platform/shared_library.hpp"

namespace engine::cuda {

/// A library did not load, lacks a function or does not work.
struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One of NVIDIA's libraries. It is never unloaded.
class VendorLibrary {
 public:
  /// A name without a folder is left to the system's search. Throws a LoadError.
  explicit VendorLibrary(const std::string& path);

  /// Where it was found.
  std::string path() const;

  /// For the functions of a library that this one needs, where only Linux would look unasked.
  void search_also(const VendorLibrary& dependency) { dependency_ = dependency.library_; }

  /// Leaves the pointer null if there is no such function.
  template <typename Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

  /// Throws a LoadError if there is no such function.
  template <typename Function>
  void require(Function*& function, const char* name) const {
    find(function, name);
    if (function == nullptr) throw LoadError(path() + " has no function " + name);
  }

 private:
  void* address_of(const char* name) const;

  platform::SharedLibrary library_;
  std::optional<platform::SharedLibrary> dependency_;
};

/// "12.9" for 12090, which is how the driver counts.
std::string version_text(int version);

}  // namespace engine::cuda

// For tables of X(member, exported symbol, parameters). Every call returns a status that is 0 for success.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list
#define ENGINE_CUDA_DECLARE_CALL(member, symbol, parameters) int(*member) parameters = nullptr;
#define ENGINE_CUDA_REQUIRE_CALL(member, symbol, parameters) library.require(calls.member, #symbol);
// NOLINTEND(bugprone-macro-parentheses)
