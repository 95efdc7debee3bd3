#include "core/grammar/characters.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/utf8.hpp"
#include "core/grammar/token_trie.hpp"

namespace engine::grammar {
namespace {

// Splits the range until each byte of its encoding varies independently of the others.
void add_encodings(Grammar& grammar, int32_t lowest, int32_t highest, std::vector<Rule>& alternatives) {
  const auto split_after = [&](int32_t code) {
    add_encodings(grammar, lowest, code, alternatives);
    add_encodings(grammar, code + 1, highest, alternatives);
  };
  for (const int32_t last_of_length : {0x7F, 0x7FF, 0xFFFF}) {
    if (lowest <= last_of_length && highest > last_of_length) return split_after(last_of_length);
  }
  for (const int32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if (highest < 0x80 || (lowest & ~tail) == (highest & ~tail)) break;
    if ((lowest & tail) != 0) return split_after(lowest | tail);
    if ((highest & tail) != tail) return split_after((highest & ~tail) - 1);
  }
  std::string first;
  std::string last;
  utf8::append(first, lowest);
  utf8::append(last, highest);
  std::vector<Rule> bytes(first.size());
  for (size_t index = 0; index < first.size(); ++index) bytes[index] = grammar.range(first[index], last[index]);
  alternatives.push_back(bytes.size() == 1 ? bytes[0] : grammar.sequence(std::move(bytes)));
}

}  // namespace

CharacterSet complement(CharacterSet set) {
  std::ranges::sort(set, {}, &CharacterRange::lowest);
  CharacterSet gaps;
  int32_t next = 0;
  for (const auto& [lowest, highest] : set) {
    if (lowest > next) gaps.push_back({next, lowest - 1});
    next = std::max(next, highest + 1);
  }
  if (next <= any_character.highest) gaps.push_back({next, any_character.highest});
  return gaps;
}

CharacterSet without(const CharacterSet& set, const CharacterSet& removed) {
  CharacterSet outside = complement(set);
  outside.insert(outside.end(), removed.begin(), removed.end());
  return complement(std::move(outside));
}

Rule raw_character(Grammar& grammar, const CharacterSet& set) {
  std::vector<Rule> alternatives;
  for (const auto& [lowest, highest] : without(set, {surrogates})) {
    add_encodings(grammar, lowest, highest, alternatives);
  }
  return grammar.choice(std::move(alternatives));
}

Rule json_character(Grammar& grammar, const CharacterSet& set) {
  const CharacterSet plain = without(set, {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  constexpr std::string_view named = "\"\\\b\f\n\r\t";
  std::vector<std::string> escapes;
  for (const auto& [lowest, highest] : without(set, plain)) {
    for (int32_t code = lowest; code <= highest; ++code) {
      const size_t name = named.find(static_cast<char>(code));
      escapes.push_back(name < named.size() ? format("\\{}", "\"\\bfnrt"[name]) : format("\\u{:04x}", code));
    }
  }
  const Rule raw = raw_character(grammar, plain);
  return escapes.empty() ? raw : grammar.choice({raw, grammar.one_of(std::move(escapes))});
}

Rule text_without(Grammar& grammar, std::string_view marker) {
  if (marker.empty() || marker[0] == control_begin) return grammar.repeat(raw_character(grammar, {any_character}));
  // One rule for each length of the marker's beginning that the text so far ends with.
  std::vector<Rule> after(marker.size());
  for (Rule& rule : after) rule = grammar.declare();
  for (size_t matched = 0; matched < marker.size(); ++matched) {
    const CharacterSet others = complement({{marker[0], marker[0]}, {marker[matched], marker[matched]}});
    std::vector<Rule> alternatives{grammar.empty(), grammar.sequence({raw_character(grammar, others), after[0]})};
    if (matched > 0) alternatives.push_back(grammar.sequence({grammar.text(marker.substr(0, 1)), after[1]}));
    if (matched + 1 < marker.size()) {
      alternatives.push_back(grammar.sequence({grammar.text(marker.substr(matched, 1)), after[matched + 1]}));
    }
    grammar.define(after[matched], grammar.choice(std::move(alternatives)));
  }
  return after[0];
}

}  // namespace engine::grammar
