#include "core/cli/terminal.hpp"

#include <cerrno>
#include <cstring>

#include "core/base/error.hpp"
#include "core/os/environment.hpp"

namespace engine::cli {

void print(std::string_view text) {
  if (os::write_text(os::Stream::output, text)) return;
  if (os::means_closed_output(errno)) throw OutputClosed();
  fail("cannot write to standard output: {}", std::strerror(errno));
}

void print_untrusted(std::string_view text) {
  if (os::is_terminal(os::Stream::output)) {
    print(printable(text));
  } else {
    print(text);
  }
}

void print_verdict(std::string_view text) {
  try {
    print(text);
  } catch (const OutputClosed&) {
    return;
  }
}

void print_aside(std::string_view text) { os::write_text(os::Stream::error, text); }

bool takes_escape_codes(os::Stream stream) {
  return os::understands_escape_codes(stream) && os::variable("TERM") != "dumb";
}

Palette::Palette(os::Stream stream) : enabled_(takes_escape_codes(stream) && !os::variable("NO_COLOR")) {}

std::string Palette::paint(std::string_view code, std::string_view text) const {
  return enabled_ ? format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

}  // namespace engine::cli
