#pragma once

#include <optional>
#include <string>

#include "core/setup/flags.hpp"

namespace engine::cli {

/// Reads and decodes a file or a pipe; "-" is standard input.
std::string read_text_file(const std::string& path);

/// -p and -f.
struct TextFlags {
  std::optional<std::string> prompt;
  std::optional<std::string> file;

  void describe(Flags& flags);

  /// The text of -p, else of -f, else of standard input unless that is a terminal. With both -p and `-f -` it is
  /// standard input, a blank line, and the text of -p.
  std::optional<std::string> read() const;

  /// As read(), but -p also takes piped input without `-f -`, if that begins to arrive soon.
  std::optional<std::string> read_with_piped_input() const;

  /// As read(), but having none of them is bad input.
  std::string read_required() const;
};

}  // namespace engine::cli
