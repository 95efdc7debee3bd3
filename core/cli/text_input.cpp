#include "core/cli/text_input.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/text_decoding.hpp"
#include "core/base/utf8.hpp"
#include "core/os/console.hpp"
#include "core/os/files.hpp"
#include "core/os/piped_input.hpp"
#include "platform/names.hpp"

namespace engine::cli {
namespace {

constexpr size_t largest_text = size_t{128} << 20;  // what a tokenizer takes, in UTF-16; it stops an endless pipe

std::string read_all(std::FILE* file, std::string_view source) {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file)) {
    if (bytes.size() + count > largest_text) bad_input("{} is longer than {}", source, format_bytes(largest_text));
    bytes.append(buffer.data(), count);
  }
  if (std::ferror(file) != 0) bad_input("cannot read {}: {}", source, std::strerror(errno));
  return bytes;
}

// A text with mixed line ends, such as a diff, may be about them.
std::string without_carriage_returns(std::string text) {
  std::string plain;
  size_t start = 0;
  for (size_t end = text.find('\n'); end != std::string::npos; start = end + 1, end = text.find('\n', start)) {
    if (end == 0 || text[end - 1] != '\r') return text;
    plain.append(text, start, end - 1 - start).push_back('\n');
  }
  return plain.append(text, start);
}

}  // namespace

std::string read_text_file(const std::string& path) {
  if (path == "-") return decode_text(read_all(stdin, "standard input"), "standard input");
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(os::open_for_reading(path), close);
  if (!file) bad_input("cannot open {}: {}", path, std::strerror(errno));
  return decode_text(read_all(file.get(), path), path);
}

void TextFlags::describe(Flags& flags) {
  flags.add("-p,--prompt", prompt_, "The text");
  flags.add("-f,--file", file_, "Read the text from a file; - is standard input").value_name("FILE");
}

std::string TextFlags::read_file(const std::string& path) const {
  return line_ends_ == LineEnds::plain ? without_carriage_returns(read_text_file(path)) : read_text_file(path);
}

std::string TextFlags::after_input(const std::string& prompt) const {
  std::string text = read_file("-");
  if (text.empty()) return prompt;
  log::info("read {} from standard input, which goes before the text of -p", format_bytes(text.size()));
  if (prompt.empty()) return text;
  return text.append(text.ends_with('\n') ? "\n" : "\n\n").append(prompt);
}

std::optional<std::string> TextFlags::read() const {
  if (prompt_) {
    if (file_ && *file_ != "-") bad_input("-p excludes -f FILE; to use both texts, write -p TEXT -f - < FILE");
    utf8::require_valid(*prompt_, "the text of -p");
    return file_ ? after_input(*prompt_) : prompt_;
  }
  if (file_) return read_file(*file_);
  if (!os::is_terminal(os::Stream::input)) return read_file("-");
  return std::nullopt;
}

std::optional<std::string> TextFlags::read_with_piped_input() const {
  // Long enough for `cat` to start on a busy machine. Waiting for good would hang a script whose input is an idle pipe.
  constexpr int patience_milliseconds = 500;
  std::optional<std::string> text = read();
  if (!text || !prompt_ || file_) return text;
  const os::PipedInput input = os::wait_for_piped_input(patience_milliseconds);
  if (input == os::PipedInput::idle) {
    log::warning("nothing has come on standard input, so only -p is used; `-f -` waits for it, `< {}` does not",
                 platform::null_device);
  }
  return input == os::PipedInput::ready ? after_input(*text) : text;
}

std::string TextFlags::read_required() const {
  std::optional<std::string> text = read();
  if (!text) bad_input("no text was given; use -p TEXT or -f FILE, or pipe it in");
  return std::move(*text);
}

}  // namespace engine::cli
