#include "core/os/files.hpp"

namespace engine::os {

std::FILE* open_for_reading(const std::filesystem::path& path) { return std::fopen(path.c_str(), "rbe"); }

}  // namespace engine::os
