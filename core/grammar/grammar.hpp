#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace engine::grammar {

using Rule = uint32_t;

inline constexpr uint32_t unbounded = std::numeric_limits<uint32_t>::max();

struct CountRange {
  uint32_t least = 0;
  uint32_t most = unbounded;
};

/// A context-free grammar over bytes, built from the leaves up. No rule may reach itself without reading a byte.
class Grammar {
 public:
  enum class Kind : uint8_t { text, range, sequence, choice, repeat, state };

  struct Node {
    Kind kind = Kind::choice;
    std::vector<Rule> children = {};
    uint32_t lowest = 0;  ///< byte of a range, count of a repeat, or a state's distance
    uint32_t highest = 0;
    std::string text = {};
    bool productive = false;  ///< some text matches it
  };

  Rule text(std::string_view bytes);
  Rule range(uint8_t lowest, uint8_t highest);
  Rule sequence(std::vector<Rule> parts);
  Rule choice(std::vector<Rule> alternatives);
  Rule repeat(Rule body, uint32_t least = 0, uint32_t most = unbounded);
  Rule optional(Rule body) { return repeat(body, 0, 1); }
  Rule empty() { return sequence({}); }
  /// Any one of the texts, with common beginnings shared.
  Rule one_of(std::vector<std::string> texts);

  /// For recursion: a rule that matches nothing until it is defined.
  Rule declare() { return choice({}); }
  void define(Rule declared, Rule body) { nodes_[declared].children = {body}; }

  /// A state of a finite automaton, `distance` steps from the nearest at which it may end. A match takes at most `most`
  /// steps in all, which are counted as it goes, so that a large limit needs no more rules than a small one.
  Rule state(uint32_t distance, uint32_t most);
  /// Some text must match the step.
  void connect(Rule state, Rule step, Rule next_state);

  /// Ends the building of all rules so far. Returns whether any text matches this one.
  bool start_with(Rule rule);

  Rule start() const { return start_; }
  size_t size() const { return nodes_.size(); }
  const Node& operator[](Rule rule) const { return nodes_[rule]; }

 private:
  Rule add(Node node);
  Rule share_beginnings(const std::vector<std::string>& sorted, size_t begin, size_t end, size_t offset, size_t depth);

  std::vector<Node> nodes_;
  size_t bytes_ = 0;  // in the nodes' texts and lists of children
  size_t finished_ = 0;
  Rule start_ = 0;
};

}  // namespace engine::grammar
