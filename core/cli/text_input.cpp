#include "core/cli/text_input.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/utf8.hpp"
#include "core/os/console.hpp"
#include "core/os/piped_input.hpp"

namespace engine::cli {
namespace {

using namespace std::string_view_literals;

constexpr size_t largest_text = size_t{1} << 30;  // far above any context; it stops an endless pipe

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

std::string decode_utf16(std::string_view bytes, std::string_view source) {
  if (bytes.size() % 2 != 0) bad_input("{} is UTF-16 but ends in the middle of a character", source);
  const size_t high = bytes[0] == '\xFE' ? 0 : 1;
  const auto unit = [&](size_t at) -> int32_t {
    if (at >= bytes.size()) return 0;
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    int32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    } else if ((code & 0xF800) == 0xD800) {
      bad_input("{} is not valid UTF-16: half a surrogate pair at byte {}", source, at);
    }
    utf8::append(text, code);
  }
  return text;
}

void check_utf8(std::string_view text, std::string_view source) {
  const size_t valid = utf8::valid_prefix(text);
  if (valid == text.size()) return;
  const auto line = std::count(text.begin(), text.begin() + valid, '\n') + 1;
  bad_input("{} is not valid UTF-8: byte 0x{:02x} on line {}. Convert it, for example with `iconv -f latin1 -t utf-8`.",
            source, static_cast<uint8_t>(text[valid]), line);
}

// Latin text in UTF-16 is also valid UTF-8, with every second byte zero.
bool looks_like_unmarked_utf16(std::string_view bytes) {
  const auto zero = [&](size_t at) { return bytes[at] == '\0'; };
  return bytes.size() >= 4 && zero(0) == zero(2) && zero(1) == zero(3) && zero(0) != zero(1);
}

std::string after_input(const std::string& prompt) {
  std::string text = read_text_file("-");
  if (text.empty()) return prompt;
  log::info("read {} from standard input, which goes before the text of -p", format_bytes(text.size()));
  if (prompt.empty()) return text;
  return text.append(text.ends_with('\n') ? "\n" : "\n\n").append(prompt);
}

}  // namespace

std::string decode_text(std::string bytes, std::string_view source) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    bad_input("{} is UTF-32; save it as UTF-8", source);
  }
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return decode_utf16(bytes, source);
  if (looks_like_unmarked_utf16(bytes)) {
    bad_input("{} looks like UTF-16 without a byte order mark; save it as UTF-8", source);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  check_utf8(bytes, source);
  return bytes;
}

std::string read_text_file(const std::string& path) {
  if (path == "-") return decode_text(read_all(stdin, "standard input"), "standard input");
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) bad_input("cannot open {}: {}", path, std::strerror(errno));
  return decode_text(read_all(file.get(), path), path);
}

void TextFlags::describe(Flags& flags) {
  flags.add("-p,--prompt", prompt, "The text");
  flags.add("-f,--file", file, "Read the text from a file; - is standard input").value_name("FILE");
}

std::optional<std::string> TextFlags::read() const {
  if (prompt) {
    if (file && *file != "-") bad_input("-p excludes -f FILE; to use both texts, write -p TEXT -f - < FILE");
    check_utf8(*prompt, "the text of -p");
    return file ? after_input(*prompt) : prompt;
  }
  if (file) return read_text_file(*file);
  if (!os::is_terminal(os::Stream::input)) return read_text_file("-");
  return std::nullopt;
}

std::optional<std::string> TextFlags::read_with_piped_input() const {
  // Long enough for `cat` to start on a busy machine. Waiting for good would hang a script whose input is an idle pipe.
  constexpr int patience_milliseconds = 500;
  std::optional<std::string> text = read();
  if (!text || !prompt || file) return text;
  const os::PipedInput input = os::wait_for_piped_input(patience_milliseconds);
  if (input == os::PipedInput::idle) {
    log::warning("nothing has come on standard input, so only -p is used; `-f -` waits for it, `< /dev/null` does not");
  }
  return input == os::PipedInput::ready ? after_input(*text) : text;
}

std::string TextFlags::read_required() const {
  std::optional<std::string> text = read();
  if (!text) bad_input("no text was given; use -p TEXT or -f FILE, or pipe it in");
  return std::move(*text);
}

}  // namespace engine::cli
