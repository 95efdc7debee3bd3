#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace engine {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format for numbers and strings, with the formatter compiled once and not in every file.
template <typename... Arguments>
std::string format(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

/// "4.6 GiB"
std::string format_bytes(uint64_t bytes);

/// "a, b, c"
template <typename Strings>
std::string join(const Strings& parts, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) text += separator;
    text += part;
    first = false;
  }
  return text;
}

}  // namespace engine
