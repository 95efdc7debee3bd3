#include "plugins/cuda/driver/vendor_library.hpp"

namespace engine::cuda {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

VendorLibrary::VendorLibrary(const std::string& path) try : library_(path) {
} catch (const platform::LoadError& error) {
  throw LoadError(error.what());
}

std::string VendorLibrary::path() const { return library_.path().string(); }

void* VendorLibrary::address_of(const char* name) const {
  void* address = library_.find(name);
  return address == nullptr && dependency_ ? dependency_->find(name) : address;
}

}  // namespace engine::cuda
