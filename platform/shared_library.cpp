#include "platform/shared_library.hpp"

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>
#include <list>
#include <mutex>

#include "platform/system_loader.hpp"

namespace engine::platform {
namespace {

std::string describe(LoadError::Cause cause, const std::string& detail) {
  using enum LoadError::Cause;
  switch (cause) {
    case absent:
      return " was not found";
    case missing_dependency:
      return " needs " + detail + ", which was not found";
    case missing_symbol:
      return " needs the symbol " + detail + ", which no library provides";
    case old_dependency:
      return " needs a newer library: " + detail;
    case no_memory:
      return " does not fit the limit on this process's memory: " + detail;
    default:
      return " cannot be loaded: " + detail;
  }
}

}  // namespace

LoadError::LoadError(Cause cause, const std::filesystem::path& library, const std::string& detail)
    : std::runtime_error(library.string() + describe(cause, detail)), cause_(cause), detail_(detail) {}

struct SharedLibrary::Handle {
  boost::dll::shared_library library;
};

SharedLibrary::SharedLibrary(const std::filesystem::path& name) {
  namespace mode = boost::dll::load_mode;
  static std::mutex mutex;
  static auto* const loaded = new std::list<Handle>;  // not destroyed, which would unload them

  const std::filesystem::path library = name.has_parent_path() ? std::filesystem::absolute(name) : name;
  run_loader(library, [&](int flags) {
    // Without search_system_folders, Boost takes a bare name for a file in the working directory.
    Handle handle{boost::dll::shared_library(library, static_cast<mode::type>(flags) | mode::search_system_folders)};
    const std::lock_guard lock(mutex);
    handle_ = &loaded->emplace_back(std::move(handle));
  });
}

std::filesystem::path SharedLibrary::path() const { return handle_->library.location(); }

void* SharedLibrary::find(const char* function) const {
  if (!handle_->library.has(function)) return nullptr;
  return reinterpret_cast<void*>(&handle_->library.get<void()>(function));
}

}  // namespace engine::platform
