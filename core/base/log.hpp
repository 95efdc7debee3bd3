#pragma once

#include <string_view>

#include "core/base/format.hpp"

namespace engine::log {

enum class Level { debug, info, warning, error, off };

/// Messages below the level are dropped. The level starts as `off`, so that the library prints nothing by itself.
void set_level(Level level);
bool enabled(Level level);

/// Writes one line to standard error. Thread-safe.
void write(Level level, std::string_view message);

template <typename... Arguments>
void debug(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  if (enabled(Level::debug)) write(Level::debug, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <typename... Arguments>
void info(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  write(Level::info, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <typename... Arguments>
void warning(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  write(Level::warning, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

}  // namespace engine::log
