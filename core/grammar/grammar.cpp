#include "core/grammar/grammar.hpp"

#include <algorithm>
#include <utility>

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

Rule Grammar::state(uint32_t distance, uint32_t most) {
  return add({.kind = Kind::state, .lowest = distance, .highest = most});
}

void Grammar::connect(Rule state, Rule step, Rule next_state) {
  nodes_[state].children.insert(nodes_[state].children.end(), {step, next_state});
  bytes_ += 2 * sizeof(Rule);
}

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

// A rule becomes productive once enough of its children have.
bool Grammar::start_with(Rule rule) {
  const size_t first = std::exchange(finished_, nodes_.size());
  std::vector<size_t> missing(nodes_.size() - first);
  std::vector<std::vector<Rule>> waiting_for(missing.size());
  std::vector<Rule> found;
  const auto count_down = [&](Rule parent) {
    if (missing[parent - first] == 0) return;
    if (--missing[parent - first] == 0) found.push_back(parent);
  };
  for (auto parent = static_cast<Rule>(first); parent < nodes_.size(); ++parent) {
    const Node& node = nodes_[parent];
    if (node.kind != Kind::state && node.lowest > node.highest) continue;
    const bool needs_none = node.kind == Kind::state || (node.kind == Kind::repeat && node.lowest == 0);
    missing[parent - first] = needs_none ? 0 : node.kind == Kind::choice ? 1 : node.children.size();
    if (missing[parent - first] == 0) found.push_back(parent);
    for (const Rule child : node.children) {
      if (nodes_[child].productive) {
        count_down(parent);
      } else if (child >= first && missing[parent - first] > 0) {
        waiting_for[child - first].push_back(parent);
      }
    }
    while (!found.empty()) {
      const Rule child = found.back();
      found.pop_back();
      nodes_[child].productive = true;
      for (const Rule waiting : waiting_for[child - first]) count_down(waiting);
    }
  }
  start_ = rule;
  return nodes_[rule].productive;
}

}  // namespace engine::grammar
