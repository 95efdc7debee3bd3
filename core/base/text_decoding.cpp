#include "core/base/text_decoding.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"); }

/// Zero past the end.
int32_t utf16_unit(std::string_view bytes, size_t at) {
  if (at + 1 >= bytes.size()) return 0;
  const size_t high = bytes[0] == '\xFE' ? 0 : 1;
  return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
}

std::string decode_utf16(std::string_view bytes, std::string_view source) {
  if (bytes.size() % 2 != 0) bad_input("{} is UTF-16 but ends in the middle of a character", source);
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 2; at < bytes.size(); at += 2) {
    int32_t code = utf16_unit(bytes, at);
    if (code < 0x80) {  // most of a large file
      text += static_cast<char>(code);
      continue;
    }
    if ((code & 0xFC00) == 0xD800 && (utf16_unit(bytes, at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (utf16_unit(bytes, at) & 0x3FF));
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

}  // namespace

bool decodes_to_more_than(std::string_view bytes, size_t most) {
  if (!is_utf16(bytes)) return bytes.size() - (bytes.starts_with(utf8_mark) ? utf8_mark.size() : 0) > most;
  size_t size = bytes.size() / 2 - 1;
  for (size_t at = 2; at < bytes.size() && size <= most; at += 2) {
    const int32_t unit = utf16_unit(bytes, at);
    if (unit >= 0x80) size += unit < 0x800 || (unit & 0xF800) == 0xD800 ? 1 : 2;
  }
  return size > most;
}

std::string_view decode_text(std::string_view bytes, std::string_view source, std::string& storage) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    bad_input("{} is UTF-32; save it as UTF-8", source);
  }
  if (is_utf16(bytes)) return storage = decode_utf16(bytes, source);
  if (looks_like_unmarked_utf16(bytes)) {
    bad_input("{} looks like UTF-16 without a byte order mark; save it as UTF-8", source);
  }
  if (bytes.starts_with(utf8_mark)) bytes.remove_prefix(utf8_mark.size());
  check_utf8(bytes, source);
  return bytes;
}

std::string decode_text(std::string bytes, std::string_view source) {
  std::string storage;
  const std::string_view text = decode_text(bytes, source, storage);
  if (text.data() == storage.data()) return storage;
  bytes.erase(0, bytes.size() - text.size());
  return bytes;
}

}  // namespace engine
