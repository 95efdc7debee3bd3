#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace engine::os {

/// Whether anything has this name. A broken link counts, so that opening it reports the damage.
bool is_present(const std::filesystem::path& path);

/// A whole file, mapped read-only.
class MappedFile {
 public:
  /// Throws bad_input if it cannot be opened or is not a regular file.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view text() const { return {static_cast<const char*>(address_), size_}; }
  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(address_), size_}; }

  /// Starts reading a range from the disk. A range that is not within this file is ignored.
  void read_ahead(std::span<const std::byte> range) const;
  /// Takes a range's pages out of the resident set; they return if read. A range not within this file is ignored.
  void drop_pages(std::span<const std::byte> range) const;

 private:
  bool holds(std::span<const std::byte> range) const;

  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace engine::os
