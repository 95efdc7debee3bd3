#include "core/grammar/grammar.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine::grammar {
namespace {

constexpr size_t max_rules = 500'000;
constexpr size_t max_bytes = 32 << 20;   // each use of a constant copies its text
constexpr size_t max_shared_depth = 64;  // bounds the recursion; deeper texts merely share less

}  // namespace

Rule Grammar::add(Node node) {
  if (nodes_.size() == max_rules) bad_input("the schema is too large: it needs over {} grammar rules", max_rules);
  bytes_ += node.text.size() + node.children.size() * sizeof(Rule);
  if (bytes_ > max_bytes) bad_input("the schema is too large: its grammar needs over {} MiB", max_bytes >> 20);
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size() - 1);
}

Rule Grammar::text(std::string_view bytes) {
  return bytes.empty() ? empty() : add({.kind = Kind::text, .text = std::string(bytes)});
}

Rule Grammar::range(uint8_t lowest, uint8_t highest) { return add({Kind::range, {}, lowest, highest}); }
Rule Grammar::sequence(std::vector<Rule> parts) { return add({Kind::sequence, std::move(parts)}); }
Rule Grammar::choice(std::vector<Rule> alternatives) { return add({Kind::choice, std::move(alternatives)}); }
Rule Grammar::repeat(Rule body, uint32_t least, uint32_t most) { return add({Kind::repeat, {body}, least, most}); }

Rule Grammar::one_of(std::vector<std::string> texts) {
  std::ranges::sort(texts);
  return share_beginnings(texts, 0, texts.size(), 0, 0);
}

Rule Grammar::share_beginnings(const std::vector<std::string>& sorted, size_t begin, size_t end, size_t offset,
                               size_t depth) {
  std::vector<Rule> alternatives;
  while (begin < end) {
    const std::string_view first = std::string_view(sorted[begin]).substr(offset);
    size_t next = begin + 1;
    while (!first.empty() && depth < max_shared_depth && next < end && sorted[next][offset] == first[0]) ++next;
    if (next == begin + 1) {
      alternatives.push_back(text(first));
    } else {
      const std::string_view last = std::string_view(sorted[next - 1]).substr(offset);
      const size_t shared = std::ranges::mismatch(first, last).in1 - first.begin();
      alternatives.push_back(
          sequence({text(first.substr(0, shared)), share_beginnings(sorted, begin, next, offset + shared, depth + 1)}));
    }
    begin = next;
  }
  return choice(std::move(alternatives));
}

bool Grammar::start_with(Rule rule) {
  start_ = rule;
  const auto is_productive = [&](Rule child) { return nodes_[child].productive; };
  for (bool changed = true; changed;) {
    changed = false;
    for (Node& node : nodes_) {
      if (node.productive) continue;
      if (node.kind == Kind::choice) {
        node.productive = std::ranges::any_of(node.children, is_productive);
      } else {
        const bool may_be_skipped = node.kind == Kind::repeat && node.lowest == 0;
        node.productive =
            node.lowest <= node.highest && (may_be_skipped || std::ranges::all_of(node.children, is_productive));
      }
      changed |= node.productive;
    }
  }
  return is_productive(rule);
}

}  // namespace engine::grammar
