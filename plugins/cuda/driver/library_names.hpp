// What NVIDIA calls its libraries' files on each system.
#pragma once

#include <string>
#include <string_view>

#include "platform/names.hpp"
#include "plugins/cuda/driver/vendor_library.hpp"

namespace engine::cuda {

/// On Linux the unversioned name is usually the toolkit's stub.
inline constexpr const char* driver_file = platform::is_windows ? "nvcuda.dll" : "libcuda.so.1";

/// What comes before the version: "libcublas.so." or "cublas64_" for "cublas".
inline std::string versioned_file_start(const std::string& key) {
  return platform::is_windows ? key + "64_" : "lib" + key + ".so.";
}

/// Whether a name that starts so is the library itself. NVRTC comes with a second build, nvrtc64_120_0.alt.dll.
inline bool is_library_file(std::string_view name) {
  return !platform::is_windows || (name.ends_with(".dll") && !name.ends_with(".alt.dll"));
}

/// "libnvrtc-builtins.so.12.9" or "nvrtc-builtins64_129.dll"
inline std::string builtins_file(int nvrtc_version) {
  std::string version = version_text(nvrtc_version);
  if (platform::is_windows) version.erase(version.find('.'), 1).append(".dll");
  return versioned_file_start("nvrtc-builtins") + version;
}

}  // namespace engine::cuda
