#include "core/formats/stored_file.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text_decoding.hpp"

namespace engine {
namespace {

[[noreturn]] void refuse_size(const std::filesystem::path& path, size_t max_bytes) {
  bad_input("{} is larger than the limit of {}", path.string(), format_bytes(max_bytes));
}

/// A file that is too large even as UTF-16 may also be too large to map.
std::filesystem::path if_small_enough(const std::filesystem::path& path, size_t max_bytes) {
  std::error_code unreadable;  // mapping it reports the cause
  const uintmax_t size = std::filesystem::file_size(path, unreadable);
  if (!unreadable && size / 2 > max_bytes + 1) refuse_size(path, max_bytes);
  return path;
}

}  // namespace

bool stays_in_folder(std::string_view name) {
  if (name.empty() || name.front() == '/' || name.find_first_of(std::string_view("\\:\0", 3)) != name.npos) {
    return false;
  }
  // Windows drops the spaces that end a name.
  for (size_t begin = 0, end = 0; begin < name.size(); begin = end + 1) {
    end = std::min(name.find('/', begin), name.size());
    const std::string_view part = name.substr(begin, end - begin);
    if (part.starts_with("..") && part.find_first_not_of(". ") == part.npos) return false;
  }
  return true;
}

void refuse_failed_download(std::string_view contents, std::string_view name) {
  if (contents.starts_with("version https://git-lfs")) {
    bad_input("{} is a Git LFS pointer and not the file itself; run `git lfs pull`", name);
  }
  if (contents.starts_with("<!DOCTYPE") || contents.starts_with("<!doctype") || contents.starts_with("<html")) {
    bad_input("{} is a web page and not a model's file; download the file that the page links to", name);
  }
}

TextFile::TextFile(const std::filesystem::path& path, size_t max_bytes) : mapping_(if_small_enough(path, max_bytes)) {
  const std::string name = path.string();
  const std::string_view stored = mapping_.text();
  refuse_failed_download(stored, name);
  if (decodes_to_more_than(stored, max_bytes)) refuse_size(path, max_bytes);
  text_ = decode_text(stored, name, converted_);
}

}  // namespace engine
