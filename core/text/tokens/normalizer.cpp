#include "core/text/tokens/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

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
    std::stable_sort(marks, end, [](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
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

}  // namespace

void Normalizer::add_unicode_form(UnicodeForm form) {
  steps_.emplace_back([form](std::string_view text) { return to_unicode_form(text, form); });
}

void Normalizer::add_prefix(std::string prefix) {
  steps_.emplace_back([prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : std::string(prefix).append(text);
  });
}

void Normalizer::add_replacement(Pattern pattern, std::string replacement) {
  steps_.emplace_back([pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
    std::string result;
    size_t copied = 0;
    pattern.for_each_match(text, [&](TextSpan match) {
      result.append(text, copied, match.begin - copied).append(replacement);
      copied = match.end;
    });
    result.append(text, copied);
    return result;
  });
}

std::string Normalizer::apply(std::string_view text) const {
  constexpr size_t max_growth = 32;  // NFKC can reach 11; a chain of replacements has no bound of its own
  std::string result(text);
  for (const auto& step : steps_) {
    result = step(result);
    if (result.size() > max_growth * (text.size() + 1)) {
      bad_input("the tokenizer's normalizer makes the text more than {} times as long", max_growth);
    }
  }
  return result;
}

}  // namespace engine
