#include "core/os/files.hpp"

namespace engine::os {

std::FILE* open_for_reading(const std::filesystem::path& path) { return _wfopen(path.c_str(), L"rbN"); }

}  // namespace engine::os
