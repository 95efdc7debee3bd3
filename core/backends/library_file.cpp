#include "core/backends/library_file.hpp"

#include <cerrno>
#include <engine/kit/error.hpp>

#include "core/base/format.hpp"

namespace engine::backends {
namespace {

[[noreturn]] void unreadable(const std::string& path, const std::error_code& error) {
  throw kit::Error("unreadable", format("{} cannot be read: {}", path, error.message()),
                   "Make the file readable for this user, or remove it.");
}

}  // namespace

LibraryFile::LibraryFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code error;
  const bool regular = std::filesystem::is_regular_file(path, error);
  if (error) unreadable(name_, error);
  if (!regular) refuse_as_other_kind("it is no ordinary file");
  size_ = std::filesystem::file_size(path, error);
  if (error) unreadable(name_, error);
  file_.open(path, std::ios::binary);
  if (!file_) unreadable(name_, {errno, std::generic_category()});
  if (size_ == 0) refuse_as_other_kind("it is empty");
}

bool LibraryFile::starts_with(std::string_view magic) {
  std::string start(magic.size(), '\0');
  return size_ >= magic.size() && file_.seekg(0).read(start.data(), std::ssize(start)) && start == magic;
}

void LibraryFile::require_bytes(uint64_t offset, uint64_t count) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw kit::Error("truncated",
                   format("{} is truncated: it has {} bytes, but needs {} at offset {}", name_, size_, count, offset),
                   "Copy or install the plugin again; the disk may have been full.");
}

void LibraryFile::refuse_as_other_kind(std::string_view found) const {
  throw kit::Error("not_a_library", format("{} is not a shared library: {}", name_, found),
                   "Remove it from the plugin folder, or install the plugin again.");
}

void LibraryFile::refuse_architecture(std::string_view built_for, std::string_view own) const {
  throw kit::Error("wrong_architecture", format("{} was built for {}, and this engine for {}", name_, built_for, own),
                   format("Install the plugin's build for {}.", own));
}

}  // namespace engine::backends
