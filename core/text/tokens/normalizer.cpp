#include "core/text/tokens/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// By class, and within one in the order given.
void sort_marks(std::span<int32_t> marks) {
  if (std::ranges::is_sorted(marks, {}, combining_class)) return;
  std::multimap<int, int32_t> sorted;
  for (const int32_t mark : marks) sorted.emplace(combining_class(mark), mark);
  std::ranges::transform(sorted, marks.begin(), [](const auto& entry) { return entry.second; });
}

/// utf8proc_map does the same, but sorts marks in quadratic time.
void append_normalized(std::string& result, std::string_view text, UnicodeForm form) {
  const bool compatible = form == UnicodeForm::nfkc || form == UnicodeForm::nfkd;
  const auto decompose = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes;
  std::array<int32_t, 18> parts{};  // Unicode promises that no character expands further
  while (!text.empty()) {
    const auto [code, size] = utf8::first(text);
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), decompose, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp<ptrdiff_t>(count, 0, parts.size()));
    text.remove_prefix(size);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if(marks, codes.end(), combining_class);
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    sort_marks({marks, end});
    marks = end;
  }
  if (form == UnicodeForm::nfc || form == UnicodeForm::nfkc) {
    const auto compose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), compose));
  }
  for (const int32_t code : codes) utf8::append(result, code);
}

/// ASCII is the same in every form and combines only with what follows it, so most of it is simply copied.
std::string to_unicode_form(std::string_view text, UnicodeForm form) {
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  std::string result;
  result.reserve(text.size());
  for (auto position = text.begin(); position != text.end();) {
    auto begin = std::find_if_not(position, text.end(), is_ascii);
    const auto end = std::find_if(begin, text.end(), is_ascii);
    if (begin != position) --begin;
    result.append(position, begin);
    append_normalized(result, {begin, end}, form);
    position = end;
  }
  return result;
}

constexpr int32_t ascii_size = 128;
using AsciiTable = std::array<int16_t, ascii_size>;
constexpr int16_t dropped = -1;

/// Rewrites each character: those of ASCII by a table, and the others by `append`.
template <typename Append>
std::string rewrite(std::string_view text, const AsciiTable& ascii, const Append& append) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    if (const auto byte = static_cast<uint8_t>(text[0]); byte < ascii.size()) {
      if (ascii[byte] != dropped) result += static_cast<char>(ascii[byte]);
      text.remove_prefix(1);
      continue;
    }
    const auto [code, size] = utf8::first(text);
    append(result, code);
    text.remove_prefix(size);
  }
  return result;
}

/// The ranges are BERT's, as Hugging Face has them, and not all that Unicode counts.
bool is_ideograph(int32_t code) {
  constexpr std::array<std::pair<int32_t, int32_t>, 7> ranges{{{0x3400, 0x4DBF},
                                                               {0x4E00, 0x9FFF},
                                                               {0xF900, 0xFAFF},
                                                               {0x20000, 0x2A6DF},
                                                               {0x2A700, 0x2B81F},
                                                               {0x2B920, 0x2CEAF},
                                                               {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(ranges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

std::string clean_and_space(std::string_view text, const BertRules& rules) {
  AsciiTable ascii{};
  for (int32_t code = 0; code < ascii_size; ++code) {
    const bool is_space = code == '\t' || code == '\n' || code == '\r';
    ascii[code] = !rules.cleans || !utf8::is_control(code) ? code : is_space ? ' ' : dropped;
  }
  return rewrite(text, ascii, [&](std::string& result, int32_t code) {
    const auto category = utf8proc_category(code);
    const bool is_other = category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO;
    if (rules.cleans && (is_other || code == 0xFFFD)) return;
    const bool is_space = category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
    const bool stands_alone = rules.spaces_ideographs && is_ideograph(code);
    if (stands_alone) result += ' ';
    utf8::append(result, rules.cleans && is_space ? ' ' : code);
    if (stands_alone) result += ' ';
  });
}

std::string strip_and_lower(std::string_view text, const BertRules& rules) {
  AsciiTable ascii{};
  for (int32_t code = 0; code < ascii_size; ++code) ascii[code] = rules.lowers_case ? utf8proc_tolower(code) : code;
  return rewrite(text, ascii, [&](std::string& result, int32_t code) {
    if (rules.strips_accents && utf8proc_category(code) == UTF8PROC_CATEGORY_MN) return;
    utf8::append(result, rules.lowers_case ? utf8proc_tolower(code) : code);
    // The capital I with a dot is the one letter whose lower case is two characters.
    if (rules.lowers_case && code == 0x130) utf8::append(result, 0x307);
  });
}

}  // namespace

void Normalizer::add_unicode_form(UnicodeForm form) {
  steps_.emplace_back([form](std::string_view text, size_t) { return to_unicode_form(text, form); });
}

void Normalizer::add_prefix(std::string prefix) {
  steps_.emplace_back([prefix = std::move(prefix)](std::string_view text, size_t) {
    return text.empty() ? std::string() : std::string(prefix).append(text);
  });
}

void Normalizer::add_replacement(Pattern pattern, std::string replacement) {
  steps_.emplace_back(
      [pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text, size_t most) {
        std::string result;
        size_t copied = 0;
        pattern.for_each_match(text, [&](TextSpan match) {
          if (result.size() > most) return;
          result.append(text, copied, match.begin - copied).append(replacement);
          copied = match.end;
        });
        result.append(text, copied);
        return result;
      });
}

void Normalizer::add_bert_rules(const BertRules& rules) {
  steps_.emplace_back([rules](std::string_view text, size_t) { return clean_and_space(text, rules); });
  if (rules.strips_accents) add_unicode_form(UnicodeForm::nfd);
  steps_.emplace_back([rules](std::string_view text, size_t) { return strip_and_lower(text, rules); });
}

std::string Normalizer::apply(std::string_view text) const {
  constexpr size_t max_growth = 32;  // NFKC can reach 11; a chain of replacements has no bound of its own
  std::string result(text);
  const size_t most = max_growth * (text.size() + 1);
  for (const auto& step : steps_) {
    result = step(result, most);
    if (result.size() > most) {
      bad_input("the tokenizer's normalizer lengthens the text past the limit of {} times", max_growth);
    }
  }
  return result;
}

}  // namespace engine
