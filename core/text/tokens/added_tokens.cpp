#include "core/text/tokens/added_tokens.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "core/base/utf8.hpp"

namespace engine {
namespace {

bool is_space(int32_t code) {
  const auto category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/// Letters, marks, digits, connectors and joiners.
bool is_word_character(int32_t code) {
  const auto category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200C || code == 0x200D;
}

bool touches_word(std::string_view text, TextSpan span) {
  return (span.begin > 0 && is_word_character(utf8::last(text.substr(0, span.begin)).code)) ||
         (span.end < text.size() && is_word_character(utf8::first(text.substr(span.end)).code));
}

bool overlaps_any(std::span<const TextSpan> spans, TextSpan span) {
  auto next = std::partition_point(spans.begin(), spans.end(), [&](TextSpan each) { return each.end <= span.begin; });
  while (next != spans.end() && next->begin < span.end && next->begin == next->end) ++next;
  return next != spans.end() && next->begin < span.end;
}

TextSpan with_stripped_space(const AddedToken& token, std::string_view text, TextSpan span, size_t earliest) {
  while (token.strips_left && span.begin > earliest) {
    const auto before = utf8::last(text.substr(0, span.begin));
    if (!is_space(before.code)) break;
    span.begin -= before.size;
  }
  while (token.strips_right && span.end < text.size()) {
    const auto after = utf8::first(text.substr(span.end));
    if (!is_space(after.code)) break;
    span.end += after.size;
  }
  return span;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  // Part of a character must never match, or the text around it would no longer be UTF-8.
  std::erase_if(tokens_, [](const AddedToken& each) {
    return each.text.empty() || utf8::valid_prefix(each.text) < each.text.size();
  });
  std::sort(tokens_.begin(), tokens_.end(), [](const AddedToken& a, const AddedToken& b) {
    return a.text != b.text ? a.text < b.text : a.token < b.token;
  });
  for (const AddedToken& each : tokens_) {
    first_bytes_.set(static_cast<uint8_t>(each.text[0]));
    has_special_ |= each.special;
  }
}

const AddedToken* AddedTokens::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  auto begin = tokens_.begin();
  auto end = tokens_.end();
  // The range holds the tokens that share `depth` bytes with the text, with those that end there first.
  for (size_t depth = 0; depth < text.size() && begin != end; ++depth) {
    const int wanted = static_cast<uint8_t>(text[depth]);
    const auto byte = [depth](const AddedToken& each) {
      return depth < each.text.size() ? static_cast<uint8_t>(each.text[depth]) : -1;
    };
    begin = std::partition_point(begin, end, [&](const AddedToken& each) { return byte(each) < wanted; });
    end = std::partition_point(begin, end, [&](const AddedToken& each) { return byte(each) == wanted; });
    if (begin != end && begin->text.size() == depth + 1) longest = &*begin;
  }
  return longest;
}

std::optional<AddedTokens::Match> AddedTokens::find(std::string_view text, size_t from,
                                                    std::span<const TextSpan> literal_spans) const {
  if (tokens_.empty()) return std::nullopt;
  for (size_t position = from; position < text.size();) {
    const bool may_start = first_bytes_[static_cast<uint8_t>(text[position])];
    const AddedToken* found = may_start ? longest_prefix(text.substr(position)) : nullptr;
    if (found == nullptr) {
      ++position;
      continue;
    }
    const TextSpan span{position, position + found->text.size()};
    position = span.end;
    if (found->special && overlaps_any(literal_spans, span)) continue;
    if (found->single_word && touches_word(text, span)) continue;
    return Match{with_stripped_space(*found, text, span, from), found->token};
  }
  return std::nullopt;
}

}  // namespace engine
