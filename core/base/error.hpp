#pragma once

#include <stdexcept>

#include "core/base/format.hpp"

namespace engine {

/// Whose fault a failure is. The values are the program's exit statuses.
enum class Fault { runtime = 1, input = 2, no_backend = 3 };

/// A message says what was being done, what was found, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// The user's file, flag or text is at fault.
template <typename... Arguments>
[[noreturn]] void bad_input(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  throw Error(Fault::input, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

/// Work on good input failed.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  throw Error(Fault::runtime, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

}  // namespace engine
