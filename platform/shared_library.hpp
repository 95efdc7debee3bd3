#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace engine::platform {

/// Why a library did not load, as a sentence that names it.
class LoadError : public std::runtime_error {
 public:
  enum class Cause { absent, missing_dependency, missing_symbol, old_dependency, no_memory, other };

  /// `detail` is the name of what is missing, or else the system's words.
  LoadError(Cause cause, const std::filesystem::path& library, const std::string& detail = {});

  Cause cause() const { return cause_; }
  const char* detail() const { return detail_.what(); }

 private:
  Cause cause_;
  std::runtime_error detail_;  // unlike a string, it is copied without throwing
};

/// A library with all of its symbols bound. It is never unloaded, as drivers keep threads and exit handlers.
class SharedLibrary {
 public:
  /// A name without a folder is left to the system's search. Throws a LoadError.
  explicit SharedLibrary(const std::filesystem::path& name);

  /// Where it was found.
  std::filesystem::path path() const;

  /// Null if it exports no such function.
  void* find(const char* function) const;

 private:
  struct Handle;
  const Handle* handle_ = nullptr;
};

}  // namespace engine::platform
