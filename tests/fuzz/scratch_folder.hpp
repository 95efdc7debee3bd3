#pragma once

#include <filesystem>
#include <string_view>

namespace engine::fuzz {

/// A folder that holds an input's files for as long as it lives. A line "@@NAME" in the input begins the file NAME,
/// and the line break before it belongs to neither file. Only names that a model's folder has count as such.
/// A file that ends in "..." gets 160 KiB of weights there, so that inputs are short and mutations hit their headers.
/// If it starts as JSON does, it also gets its length in front, as safetensors has it.
class ScratchFolder {
 public:
  /// `first_name` is for what comes before any such line.
  ScratchFolder(std::string_view input, std::string_view first_name);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  void write(std::string_view name, std::string_view contents) const;

  std::filesystem::path path_;
};

}  // namespace engine::fuzz
