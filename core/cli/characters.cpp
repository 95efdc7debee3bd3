#include "core/cli/characters.hpp"

#include <utf8proc.h>

#include <array>

namespace engine::cli {

Character take_character(std::string_view& text) {
  int32_t code = -1;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &code);
  const Character character = length > 0 ? Character{code, text.substr(0, length)} : Character{-1, text.substr(0, 1)};
  text.remove_prefix(character.bytes.size());
  return character;
}

void append_character(std::string& text, int32_t code) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

}  // namespace engine::cli
