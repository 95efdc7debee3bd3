// The part of SharedLibrary that differs between systems.
#pragma once

#include <filesystem>
#include <functional>

namespace engine::platform {

/// Calls `load` with the flags for the system's loader, and turns the std::system_error of Boost.DLL into a LoadError.
/// `library` is absolute or a bare name.
void run_loader(const std::filesystem::path& library, const std::function<void(int flags)>& load);

}  // namespace engine::platform
