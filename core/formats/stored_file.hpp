// What the files of a model have in common, whatever their format.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/os/mapped_file.hpp"

namespace engine {

/// Whether a name that a file gives leads to a place in its folder. It is judged by its spelling alone, since the
/// files of the hub's cache are links that lead out of the folder.
bool stays_in_folder(std::string_view name);

/// Explains the usual ways in which a download leaves something else in a file's place.
void refuse_failed_download(std::string_view contents, std::string_view name);

/// A text file as UTF-8 without a byte order mark.
class TextFile {
 public:
  /// Throws bad_input if it is not valid UTF-8 or UTF-16, or takes more than `max_bytes` in UTF-8.
  TextFile(const std::filesystem::path& path, size_t max_bytes);

  std::string_view text() const { return text_; }

 private:
  os::MappedFile mapping_;
  std::string converted_;
  std::string_view text_;
};

}  // namespace engine
