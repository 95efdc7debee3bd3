#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace engine {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

struct FormatFunction {
  template <typename... Arguments>
  std::string operator()(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) const {
    return format_arguments(pattern, fmt::make_format_args(arguments...));
  }
};

/// fmt::format for numbers and strings, with the formatter compiled once and not in every file. It is an object, so
/// that a std::string among the arguments does not bring in std::format as a rival.
inline constexpr FormatFunction format;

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
