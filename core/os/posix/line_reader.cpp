#include "core/os/line_reader.hpp"

#include <dlfcn.h>
#include <langinfo.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "core/base/log.hpp"
#include "core/os/interrupt.hpp"

namespace engine::os {
namespace {

constexpr size_t longest_plain_line = 4095;  // Linux's terminals drop what is typed beyond it

// libedit drops every character that the locale cannot express.
bool use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") return true;
  }
  return false;
}

// Debian numbers it 2, and the others 0.
void* open_libedit() {
  for (const char* name : {"libedit.so.2", "libedit.so.0"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

bool read_plain(const char* prompt, std::string& line) {
  std::fputs(prompt, stderr);
  std::clearerr(stdin);
  int byte = 0;
  while ((byte = std::getchar()) != EOF && byte != '\n') line += static_cast<char>(byte);
  if (line.size() >= longest_plain_line) log::warning("the terminal may have cut this line; pass long texts with -f");
  return byte == '\n' || !line.empty();
}

}  // namespace

struct LineReader::Editor {
  char* (*readline)(const char*);
  int (*add_history)(const char*);

  bool read(const char* prompt, std::string& line) const {
    const std::unique_ptr<char, void (*)(void*)> text(readline(prompt), std::free);
    if (!text) return false;
    line = text.get();
    if (!line.empty()) add_history(text.get());
    return true;
  }
};

LineReader::LineReader(bool try_editing) {
  if (!try_editing) return;
  void* library = use_utf8_locale() ? open_libedit() : nullptr;
  if (library == nullptr) {
    log::info("no line editing: it needs libedit and a UTF-8 locale");
    return;
  }
  const Editor editor{reinterpret_cast<decltype(Editor::readline)>(dlsym(library, "readline")),
                      reinterpret_cast<decltype(Editor::add_history)>(dlsym(library, "add_history"))};
  if (editor.readline != nullptr && editor.add_history != nullptr) editor_ = std::make_unique<Editor>(editor);
  if (auto* output = static_cast<std::FILE**>(dlsym(library, "rl_outstream"))) *output = stderr;
}

LineReader::~LineReader() = default;

LineReader::Outcome LineReader::read(const char* prompt, std::string& line) const {
  const InterruptCatcher catcher(InterruptCatcher::WaitingCalls::fail);
  take_interrupt();
  line.clear();
  const bool has_line = editor_ ? editor_->read(prompt, line) : read_plain(prompt, line);
  const bool interrupted = take_interrupt();
  if (has_line && !interrupted) return Outcome::line;
  std::fputc('\n', stderr);
  return interrupted ? Outcome::interrupted : Outcome::end_of_input;
}

}  // namespace engine::os
