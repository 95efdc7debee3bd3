#include "core/text/tokens/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

std::string explain(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Whether the text starts with something that both dialects accept and read differently.
bool differs_between_dialects(std::string_view text, bool in_class) {
  if (text.starts_with("\\h") || text.starts_with("\\H")) return true;
  if (in_class) return text.starts_with('[') || text.starts_with("&&") || text.starts_with("\\S");
  return text[0] >= '0' && text[0] <= '9' && text.substr(1).starts_with("}+");
}

/// Spells out white space, because PCRE2's \s also takes U+180E.
std::string translate(std::string_view expression) {
  constexpr std::string_view spaces =
      R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = expression; !rest.empty();) {
    if (differs_between_dialects(rest, in_class)) {
      bad_input("the tokenizer's pattern {} is not supported from {} on", expression, rest);
    }
    const std::string_view unit = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    rest.remove_prefix(unit.size());
    if (unit == "\\s") {
      translated += in_class ? std::string(spaces) : format("[{}]", spaces);
    } else if (unit == "\\S") {
      translated += format("[^{}]", spaces);
    } else {
      translated += unit;
      in_class = unit == "[" || (in_class && unit != "]");
    }
  }
  return translated;
}

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  decltype(&pcre2_match) match = pcre2_match;

  Compiled(std::string_view source, uint32_t options) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options | PCRE2_UTF, &error,
                             &offset, nullptr));
    if (!code) bad_input("the tokenizer's pattern {} is not valid: {}", source, explain(error));
    // Some systems forbid executable memory. The interpreter finds the same matches, only more slowly.
    if (pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE) == 0) match = pcre2_jit_match;
  }
};

Pattern Pattern::regular(std::string_view expression) {
  return Pattern(
      std::make_shared<Compiled>(translate(expression), PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C));
}

Pattern Pattern::literal(std::string_view text) { return Pattern(std::make_shared<Compiled>(text, PCRE2_LITERAL)); }

void Pattern::for_each_match(std::string_view text, const std::function<void(TextSpan)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(pcre2_match_data_create(1, nullptr),
                                                                                 pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
  for (size_t position = 0; position < text.size();) {
    const int result = compiled_->match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                        position, PCRE2_NO_UTF_CHECK, data.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH || (result >= 0 && bounds[0] >= text.size())) return;
    if (result < 0) bad_input("the tokenizer's pattern cannot split this text: {}", explain(result));
    if (bounds[0] < bounds[1]) {
      position = bounds[1];
      visit({bounds[0], bounds[1]});
    } else {
      position = bounds[0] + utf8::first(text.substr(bounds[0])).size;
    }
  }
}

}  // namespace engine
