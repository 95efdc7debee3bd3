#include "plugins/cuda/driver/vendor_library.hpp"

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>
#include <list>
#include <mutex>

namespace engine::cuda {
namespace {

// Boost wraps the loader's text in "...(dlerror: TEXT): Bad file descriptor".
std::string loader_text(const std::string& message) {
  const std::string opening = "dlerror: ";
  const size_t start = message.find(opening);
  const size_t end = message.rfind(')');
  if (start == std::string::npos || end == std::string::npos || end < start) return message;
  return message.substr(start + opening.size(), end - start - opening.size());
}

}  // namespace

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

struct VendorLibrary::Handle {
  boost::dll::shared_library library;
};

VendorLibrary::VendorLibrary(const std::string& path) {
  namespace mode = boost::dll::load_mode;
  static std::mutex mutex;
  static auto* const loaded = new std::list<Handle>;  // not destroyed, which would unload them
  try {
    Handle handle{boost::dll::shared_library(path, mode::rtld_now | mode::rtld_local | mode::search_system_folders)};
    const std::lock_guard lock(mutex);
    handle_ = &loaded->emplace_back(std::move(handle));
  } catch (const std::system_error& error) {
    throw LoadError(loader_text(error.what()));
  }
}

std::string VendorLibrary::path() const { return handle_->library.location().string(); }

void* VendorLibrary::address_of(const char* name) const {
  if (!handle_->library.has(name)) return nullptr;
  return reinterpret_cast<void*>(&handle_->library.get<void()>(name));
}

}  // namespace engine::cuda
