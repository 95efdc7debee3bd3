#pragma once

#include <optional>
#include <string>

#include "core/setup/flags.hpp"

namespace engine::cli {

/// Reads and decodes a file or a pipe; "-" is standard input.
std::string read_text_file(const std::string& path);

/// -p and -f.
class TextFlags {
 public:
  /// `plain` reads a file or pipe whose every line ends in CRLF as if it had been saved with LF.
  enum class LineEnds { exact, plain };

  explicit TextFlags(LineEnds line_ends = LineEnds::exact) : line_ends_(line_ends) {}

  void describe(Flags& flags);

  /// The text of -p, else of -f, else of standard input unless that is a terminal. With both -p and `-f -` it is
  /// standard input, a blank line, and the text of -p.
  std::optional<std::string> read() const;

  /// As read(), but -p also takes piped input without `-f -`, if that begins to arrive soon.
  std::optional<std::string> read_with_piped_input() const;

  /// As read(), but having none of them is bad input.
  std::string read_required() const;

 private:
  std::string read_file(const std::string& path) const;
  std::string after_input(const std::string& prompt) const;

  LineEnds line_ends_;
  std::optional<std::string> prompt_;
  std::optional<std::string> file_;
};

}  // namespace engine::cli
