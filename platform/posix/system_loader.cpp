#include "platform/system_loader.hpp"

#include <dlfcn.h>
#include <sys/resource.h>

#include "platform/shared_library.hpp"

namespace engine::platform {
namespace {

// Boost wraps the system's words: "... failed (dlerror system message: WORDS): Bad file descriptor".
std::string system_words(const std::string& what) {
  constexpr std::string_view opening = "(dlerror system message: ";
  const size_t found = what.find(opening);
  const size_t end = what.rfind(')');
  if (found == std::string::npos || end == std::string::npos || end < found) return what;
  return what.substr(found + opening.size(), end - found - opening.size());
}

// The loader has the same words for a file system that is mounted noexec.
bool ran_out_of_memory(const std::string& words) {
  rlimit limit{};
  const bool is_limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return is_limited && (words.ends_with("failed to map segment from shared object") ||
                        words.ends_with("cannot map zero-fill pages") || words.ends_with("Cannot allocate memory"));
}

LoadError explain(const std::filesystem::path& library, const std::string& words) {
  using enum LoadError::Cause;
  constexpr std::string_view undefined = "undefined symbol: ";
  if (const size_t found = words.find(undefined); found != std::string::npos) {
    return {missing_symbol, library, words.substr(found + undefined.size())};
  }
  if (const size_t found = words.find(": cannot open shared object file"); found != std::string::npos) {
    const std::string file = words.substr(0, found);
    if (file != library.string()) return {missing_dependency, library, file};
    if (words.ends_with("No such file or directory")) return {absent, library};
  }
  if (words.find(": version `") != std::string::npos) return {old_dependency, library, words};
  const std::string own_name = library.string() + ": ";
  return {ran_out_of_memory(words) ? no_memory : other, library,
          words.starts_with(own_name) ? words.substr(own_name.size()) : words};
}

}  // namespace

void run_loader(const std::filesystem::path& library, const std::function<void(int)>& load) {
  try {
    // Binding lazily would load a library with a missing symbol, and die at the first call of it.
    load(RTLD_NOW | RTLD_LOCAL);
  } catch (const std::system_error& error) {
    throw explain(library, system_words(error.what()));
  }
}

}  // namespace engine::platform
