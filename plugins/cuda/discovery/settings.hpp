#pragma once

#include <engine/kit/plugin.hpp>
#include <optional>
#include <string>

namespace engine::cuda {

/// What an option says of a library: nothing (search for it), a path, or an empty text for "none".
using LibraryOption = std::optional<std::string>;

struct Settings {
  int tier = 90;
  std::string root;  ///< put in front of the system's paths; empty for the real system
  LibraryOption driver;
  LibraryOption nvrtc;
  LibraryOption cublas;
  LibraryOption curand;
};

/// Throws `invalid_option`.
Settings read_settings(const kit::Options& options);

}  // namespace engine::cuda
