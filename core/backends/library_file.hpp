#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace engine::backends {

/// Throws kit::Error unless the file is a whole shared library for this processor. The system's loader cannot be left
/// to find out: Linux's dies of SIGBUS on a truncated file, and calls one for another processor missing.
void check_library_file(const std::filesystem::path& path);

/// What `check_library_file` is made of, whatever the system's format. Every refusal is a kit::Error.
class LibraryFile {
 public:
  explicit LibraryFile(const std::filesystem::path& path);

  bool starts_with(std::string_view magic);
  void require_bytes(uint64_t offset, uint64_t count) const;

  template <typename Header>
  Header read(uint64_t offset) {
    require_bytes(offset, sizeof(Header));
    Header header{};
    file_.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&header), sizeof header);
    return header;
  }

  [[noreturn]] void refuse_as_other_kind(std::string_view found) const;
  [[noreturn]] void refuse_architecture(std::string_view built_for, std::string_view own) const;

 private:
  std::string name_;
  uint64_t size_ = 0;
  std::ifstream file_;
};

}  // namespace engine::backends
