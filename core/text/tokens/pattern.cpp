#include "core/text/tokens/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <string>

#include "core/base/abridged.hpp"
#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

// A pattern may take this many steps of backtracking at each position. Real ones take a few for each character of a
// word.
constexpr uint32_t steps_per_position = 1024;
constexpr uint32_t max_heap_kib = 64 << 10;

/// What a pattern may take besides, wherever it needs it. A long text gets fewer for each byte, to be refused soon.
uint64_t spare_steps_for(uint64_t bytes) { return 64 * bytes + 1024 * std::min<uint64_t>(bytes, 16 << 10); }

using Context = std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)>;

Context make_context() {
  Context context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!context) throw std::bad_alloc();
  pcre2_set_match_limit(context.get(), steps_per_position);
  pcre2_set_heap_limit(context.get(), max_heap_kib);
  return context;
}

std::string explain(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Whether the text starts with something that both dialects accept and read differently.
bool differs_between_dialects(std::string_view text, bool in_class) {
  if (text.starts_with("\\h") || text.starts_with("\\H")) return true;
  if (in_class) return text.starts_with('[') || text.starts_with("&&") || text.starts_with("\\S");
  if (text.starts_with("(*") || text.starts_with("\\G")) return true;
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
      bad_input("the tokenizer's pattern {} is not supported from {} on", abridged(expression), abridged(rest));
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
  Context usual = make_context();

  Compiled(std::string_view source, uint32_t options) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                             options | PCRE2_UTF | PCRE2_USE_OFFSET_LIMIT, &error, &offset, nullptr));
    if (!code) bad_input("the tokenizer's pattern {} is not valid: {}", abridged(source), explain(error));
    // Some systems forbid executable memory. The interpreter finds the same matches, only more slowly.
    if (pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE) == 0) match = pcre2_jit_match;
  }

  int search(std::string_view text, size_t from, pcre2_match_data* data, pcre2_match_context* context) const {
    return match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from, PCRE2_NO_UTF_CHECK, data,
                 context);
  }

  /// PCRE2 counts steps for each starting position and does not tell how many it took. So this tries one position at
  /// a time with ever more steps, and pays for all that it allowed out of `spare_steps`.
  int search_with_care(std::string_view text, size_t from, pcre2_match_data* data, uint64_t& spare_steps) const {
    const Context context = make_context();
    uint64_t steps = steps_per_position;
    while (from < text.size()) {
      pcre2_set_offset_limit(context.get(), from);
      pcre2_set_match_limit(context.get(), static_cast<uint32_t>(steps));
      const int result = search(text, from, data, context.get());
      if (result == PCRE2_ERROR_NOMATCH) {
        from += utf8::first(text.substr(from)).size;
        steps = steps_per_position;
        continue;
      }
      if (result != PCRE2_ERROR_MATCHLIMIT) return result;
      steps *= 2;
      if (steps > std::min<uint64_t>(spare_steps, UINT32_MAX)) {
        bad_input("the tokenizer's pattern backtracks past the limit of {} steps for {} bytes of text",
                  spare_steps_for(text.size()), text.size());
      }
      spare_steps -= steps;
    }
    return PCRE2_ERROR_NOMATCH;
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
  uint64_t spare_steps = spare_steps_for(text.size());
  for (size_t position = 0; position < text.size();) {
    int result = compiled_->search(text, position, data.get(), compiled_->usual.get());
    if (result == PCRE2_ERROR_MATCHLIMIT) result = compiled_->search_with_care(text, position, data.get(), spare_steps);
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
