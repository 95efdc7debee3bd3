#include "core/cli/characters.hpp"

#include "core/text/utf8.hpp"

namespace engine::cli {

Character take_character(std::string_view& text) {
  const auto [code, size] = utf8::first(text);
  const Character character{code, text.substr(0, code < 0 ? 1 : size)};
  text.remove_prefix(character.bytes.size());
  return character;
}

}  // namespace engine::cli
