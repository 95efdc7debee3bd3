#include "core/base/printable.hpp"

#include "core/base/format.hpp"
#include "core/base/utf8.hpp"

namespace engine {

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const auto [code, size] = utf8::first(text);
    const std::string_view bytes = text.substr(0, size);
    text.remove_prefix(size);
    const bool layout = code == '\n' || code == '\t' || (code == '\r' && text.starts_with('\n'));
    if (code < 0) {
      for (const char byte : bytes) safe += format("\\x{:02x}", static_cast<uint8_t>(byte));
    } else if (utf8::is_control(code) && !layout) {
      safe += format("\\x{:02x}", code);
    } else {
      safe += bytes;
    }
  }
  return safe;
}

}  // namespace engine
