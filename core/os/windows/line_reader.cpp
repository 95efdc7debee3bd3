#include "core/os/line_reader.hpp"

#include <array>
#include <cstdio>

#include "core/os/interrupt.hpp"
#include "platform/windows/win32.hpp"

namespace engine::os {
namespace {

constexpr wchar_t control_d = 0x04;
constexpr wchar_t control_z = 0x1A;

// The handler of Ctrl-C runs on a thread of its own, a little after the read has ended.
bool await_interrupt() {
  constexpr int patience_milliseconds = 500;
  constexpr int step_milliseconds = 10;
  for (int waited = 0; waited < patience_milliseconds; waited += step_milliseconds) {
    if (take_interrupt()) return true;
    Sleep(step_milliseconds);
  }
  return false;
}

}  // namespace

// The console edits lines and keeps their history itself.
struct LineReader::Editor {};

LineReader::LineReader(bool /*try_editing*/) {}

LineReader::~LineReader() = default;

LineReader::Outcome LineReader::read(const char* prompt, std::string& line) const {
  const InterruptCatcher catcher;
  take_interrupt();
  line.clear();
  std::fputs(prompt, stderr);
  std::fflush(stderr);

  std::wstring typed;
  std::array<wchar_t, 16384> units{};  // the console takes a line as long as the buffer
  CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << control_d};
  while (!typed.ends_with(L'\n')) {
    DWORD count = 0;
    if (ReadConsoleW(GetStdHandle(STD_INPUT_HANDLE), units.data(), units.size(), &count, &control) == 0 || count == 0) {
      std::fputc('\n', stderr);
      return await_interrupt() ? Outcome::interrupted : Outcome::end_of_input;
    }
    typed.append(units.data(), count);
    if (typed.front() == control_d) {
      std::fputc('\n', stderr);
      return Outcome::end_of_input;
    }
    std::erase(typed, control_d);
  }
  if (take_interrupt()) return Outcome::interrupted;  // Wine's console reads on to the line's end
  if (typed.starts_with(control_z)) return Outcome::end_of_input;
  line = platform::narrow(typed.substr(0, typed.find_last_not_of(L"\r\n") + 1));
  return Outcome::line;
}

}  // namespace engine::os
