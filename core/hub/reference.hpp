#pragma once

#include <string>
#include <string_view>

namespace engine::hub {

inline constexpr std::string_view scheme = "hf:";

/// hf:owner/repo[:quant]
struct Reference {
  std::string repository;  ///< "owner/repo", which is safe in a path and in a URL
  std::string variant;     ///< a quant, a GGUF file's name, "safetensors", or empty for the default

  /// The scheme may be left out. Anything malformed is bad input.
  static Reference parse(std::string_view text);

  std::string text() const;
};

bool is_repository_name(std::string_view name);

/// Whether a file name from a hub stays inside the folder that it is joined to, on any system.
bool is_safe_file_name(std::string_view name);

/// Whether the text is exactly so many lower-case hexadecimal digits.
bool is_hash(std::string_view text, size_t digits);

}  // namespace engine::hub
