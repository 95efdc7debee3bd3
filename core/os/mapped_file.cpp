#include "core/os/mapped_file.hpp"

#include <cstdint>

namespace engine::os {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() != std::filesystem::file_type::not_found;
}

bool MappedFile::holds(std::span<const std::byte> range) const {
  const size_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(address_);
  return !range.empty() && offset < size_ && range.size() <= size_ - offset;
}

}  // namespace engine::os
