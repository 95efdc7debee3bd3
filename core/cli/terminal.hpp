#pragma once

#include <string>
#include <string_view>

#include "core/base/printable.hpp"
#include "core/os/console.hpp"

namespace engine::cli {

/// The reader of standard output went away, as `head` does. It ends the program quietly, and is no std::exception so
/// that nothing on the way takes it for a failure.
struct OutputClosed {};

/// Writes to standard output and flushes. Throws OutputClosed, or an Error if the disk is full.
void print(std::string_view text);

/// Prints text from a model: exactly to a file or pipe, and made printable to a terminal.
void print_untrusted(std::string_view text);

/// As print, but a closed pipe does not end the command, whose exit status is a result of its own.
void print_verdict(std::string_view text);

/// Writes to standard error, where a failure has no place to be reported.
void print_aside(std::string_view text);

/// Whether the stream is a terminal that understands escape codes.
bool takes_escape_codes(os::Stream stream);

/// Colours text for a stream, or leaves it alone if that is no terminal or NO_COLOR is set.
class Palette {
 public:
  explicit Palette(os::Stream stream);

  std::string bold(std::string_view text) const { return paint("1", text); }
  std::string dim(std::string_view text) const { return paint("2", text); }
  std::string red(std::string_view text) const { return paint("31", text); }
  std::string green(std::string_view text) const { return paint("32", text); }
  std::string yellow(std::string_view text) const { return paint("33", text); }
  std::string cyan(std::string_view text) const { return paint("36", text); }

 private:
  std::string paint(std::string_view code, std::string_view text) const;

  bool enabled_;
};

}  // namespace engine::cli
