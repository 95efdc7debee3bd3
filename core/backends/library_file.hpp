#pragma once

#include <filesystem>

namespace engine::backends {

/// Throws kit::Error unless the file is a whole shared library for this processor. The system's loader cannot be left
/// to find out: it dies of SIGBUS on a truncated file, and calls one for another processor missing.
void check_library_file(const std::filesystem::path& path);

}  // namespace engine::backends
