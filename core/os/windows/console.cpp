#include "core/os/console.hpp"

#include <cerrno>
#include <cstdio>
#include <optional>

#include "platform/windows/win32.hpp"

namespace engine::os {
namespace {

HANDLE handle_of(Stream stream) {
  return GetStdHandle(stream == Stream::input    ? STD_INPUT_HANDLE
                      : stream == Stream::output ? STD_OUTPUT_HANDLE
                                                 : STD_ERROR_HANDLE);
}

std::optional<DWORD> console_mode(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0 ? std::optional(mode) : std::nullopt;
}

bool write_to_console(HANDLE console, std::wstring_view units) {
  for (DWORD count = 0; !units.empty(); units.remove_prefix(count)) {
    if (WriteConsoleW(console, units.data(), units.size(), &count, nullptr) == 0 || count == 0) {
      errno = EIO;
      return false;
    }
  }
  return true;
}

}  // namespace

// Not _isatty, to which NUL is a terminal.
bool is_terminal(Stream stream) { return console_mode(stream).has_value(); }

int terminal_width(Stream stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(handle_of(stream), &screen) == 0) return 80;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool understands_escape_codes(Stream stream) {
  return (console_mode(stream).value_or(0) & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

// The C library may hand a console one byte at a time, which tears characters apart.
bool write_text(Stream stream, std::string_view text) {
  if (is_terminal(stream)) return write_to_console(handle_of(stream), platform::widen(text));
  std::FILE* file = stream == Stream::output ? stdout : stderr;
  return (text.empty() || std::fwrite(text.data(), 1, text.size(), file) == text.size()) && std::fflush(file) == 0;
}

// The C library has no errno for ERROR_NO_DATA, which is what a pipe without a reader gives, and says EINVAL.
bool means_closed_output(int error) {
  return error == EPIPE || (error == EINVAL && GetFileType(handle_of(Stream::output)) == FILE_TYPE_PIPE);
}

}  // namespace engine::os
