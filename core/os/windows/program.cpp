#include "core/os/program.hpp"

#include "platform/windows/win32.hpp"
// These need the one above.
#include <fcntl.h>
#include <io.h>
#include <shellapi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/os/console.hpp"

namespace engine::os {
namespace {

// A console outlives its programs, so what is changed here is put back.
struct ConsoleSettings {
  UINT input_page = GetConsoleCP();
  UINT output_page = GetConsoleOutputCP();
  HANDLE screen = GetStdHandle(is_terminal(Stream::output) ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
  DWORD mode = 0;
  bool has_screen = GetConsoleMode(screen, &mode) != 0;
};

const ConsoleSettings& first_settings() {
  static const ConsoleSettings settings;
  return settings;
}

void restore_console() {
  const ConsoleSettings& first = first_settings();
  SetConsoleCP(first.input_page);
  SetConsoleOutputCP(first.output_page);
  if (first.has_screen) SetConsoleMode(first.screen, first.mode);
}

// The oldest handler is the last to be asked, so it hears only of a Ctrl-C that ends the process.
BOOL WINAPI restore_before_ending(DWORD /*event*/) {
  restore_console();
  return FALSE;
}

void prepare_console() {
  const ConsoleSettings& first = first_settings();
  // Other programs of a pipeline share the console, so it is left alone unless this one uses it.
  if (is_terminal(Stream::input)) SetConsoleCP(CP_UTF8);
  if (first.has_screen) {
    SetConsoleOutputCP(CP_UTF8);
    SetConsoleMode(first.screen, first.mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  if (!first.has_screen && !is_terminal(Stream::input)) return;
  std::atexit(restore_console);
  SetConsoleCtrlHandler(restore_before_ending, TRUE);
}

// Those of `main` are in the system's code page, which has lost every other character.
std::span<char* const> utf8_arguments() {
  static std::vector<std::string> texts;
  static std::vector<char*> pointers;
  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  if (wide == nullptr) throw std::bad_alloc();
  for (const wchar_t* argument : std::span(wide, count)) texts.push_back(platform::narrow(argument));
  LocalFree(static_cast<void*>(wide));
  pointers.reserve(texts.size());
  for (std::string& text : texts) pointers.push_back(text.data());
  return pointers;
}

}  // namespace

std::span<char* const> start_program(int /*count*/, char** /*arguments*/) {
  SetDllDirectoryW(L"");  // takes the working directory out of the search, also for the drivers' own loading
  // A console's input stays text, in which Ctrl-Z ends it.
  if (!is_terminal(Stream::input)) _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
  prepare_console();
  return utf8_arguments();
}

}  // namespace engine::os
