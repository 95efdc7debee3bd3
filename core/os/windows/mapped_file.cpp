#include "core/os/mapped_file.hpp"

#include "core/base/error.hpp"
#include "platform/windows/win32.hpp"

namespace engine::os {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const std::string name = path.string();
  // Without the backup flag, a folder would be reported as "access denied".
  const platform::Handle file =
      platform::own(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  if (!file) bad_input("cannot open {}: {}", name, platform::error_text());
  BY_HANDLE_FILE_INFORMATION status{};
  const bool on_disk = GetFileType(file.get()) == FILE_TYPE_DISK;
  if (on_disk && GetFileInformationByHandle(file.get(), &status) == 0) {
    fail("cannot examine {}: {}", name, platform::error_text());
  }
  if (!on_disk || (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    bad_input("cannot read {}: it is not a regular file", name);
  }
  size_ = size_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
  if (size_ == 0) return;
  const platform::Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (mapping) address_ = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size_);
  if (address_ == nullptr) {
    const std::string cause = platform::error_text();
    fail("cannot map {} ({}): {}", name, format_bytes(size_), cause);
  }
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) UnmapViewOfFile(address_);
}

void MappedFile::read_ahead(std::span<const std::byte> range) const {
  WIN32_MEMORY_RANGE_ENTRY entry{const_cast<std::byte*>(range.data()), range.size()};
  if (holds(range)) PrefetchVirtualMemory(GetCurrentProcess(), 1, &entry, 0);
}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::drop_pages(std::span<const std::byte> range) const {
  if (holds(range)) VirtualUnlock(const_cast<std::byte*>(range.data()), range.size());
}

}  // namespace engine::os
