#include "core/cli/terminal.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/base/error.hpp"
#include "core/cli/characters.hpp"
#include "core/os/environment.hpp"

namespace engine::cli {

void print(std::string_view text) {
  const bool written = text.empty() || std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  if (written && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw OutputClosed();
  fail("cannot write to standard output: {}", std::strerror(errno));
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    const bool layout = code == '\n' || code == '\t' || (code == '\r' && text.starts_with('\n'));
    const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    if (layout || !control) {
      safe += bytes;
    } else {
      safe += format("\\x{:02x}", code < 0 ? static_cast<uint8_t>(bytes[0]) : code);
    }
  }
  return safe;
}

void print_untrusted(std::string_view text) {
  if (os::is_terminal(os::Stream::output)) {
    print(printable(text));
  } else {
    print(text);
  }
}

bool takes_escape_codes(os::Stream stream) { return os::is_terminal(stream) && os::variable("TERM") != "dumb"; }

Palette::Palette(os::Stream stream) : enabled_(takes_escape_codes(stream) && !os::variable("NO_COLOR")) {}

std::string Palette::paint(std::string_view code, std::string_view text) const {
  return enabled_ ? format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

}  // namespace engine::cli
