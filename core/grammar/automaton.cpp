#include "core/grammar/automaton.hpp"

#include <algorithm>
#include <utility>

namespace engine::grammar {
namespace {

using Kind = Grammar::Kind;

// Only a very ambiguous grammar gets here. Each stack leads to valid text by itself, so dropping some is safe.
constexpr size_t max_closure_steps = 20'000;
constexpr size_t work_of_a_state = 128;  // more for its memory than for its time

}  // namespace

Automaton::Automaton(const Grammar& grammar) : grammar_(grammar) { intern({}); }

State Automaton::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
  return state;
}

State Automaton::forget_all_but(State state) {
  std::vector<Stack> kept = *stacks_of_[state];
  const std::vector<Frame> old_frames = std::exchange(frames_, std::vector<Frame>(1));
  stacks_.clear();
  visits_.assign(1, 0);
  states_.clear();
  held_bytes_ = 0;
  stacks_of_.clear();
  transitions_.clear();

  // A frame is always newer than the rest of its stack.
  std::vector<bool> needed(old_frames.size());
  for (const Stack stack : kept) needed[stack] = true;
  for (size_t stack = old_frames.size(); stack-- > 1;) {
    if (needed[stack]) needed[old_frames[stack].rest] = true;
  }
  std::vector<Stack> renumbered(old_frames.size(), bottom);
  for (size_t stack = 1; stack < old_frames.size(); ++stack) {
    const Frame& frame = old_frames[stack];
    if (needed[stack]) renumbered[stack] = push(frame.rule, frame.progress, renumbered[frame.rest]);
  }
  for (Stack& stack : kept) stack = renumbered[stack];
  intern({});
  return intern(std::move(kept));
}

Automaton::Stack Automaton::push(Rule rule, uint32_t progress, Stack rest) {
  const auto [entry, is_new] = stacks_.try_emplace({rule, progress, rest}, frames_.size());
  work_ += is_new ? 4 : 1;
  if (is_new) {
    frames_.push_back(entry->first);
    visits_.push_back(0);
  }
  return entry->second;
}

// A last part leaves no frame behind, so a rule that ends in itself loops in one state.
void Automaton::expand(const Frame& top, std::vector<Stack>& pending) {
  const Grammar::Node& node = grammar_[top.rule];
  const uint32_t done = top.progress;
  if (node.kind == Kind::choice) {
    for (const Rule child : node.children) pending.push_back(push(child, 0, top.rest));
  } else if (node.kind == Kind::repeat) {
    if (done < node.highest) {
      const uint32_t rounds = node.highest == unbounded ? std::min(done + 1, node.lowest) : done + 1;
      pending.push_back(push(node.children[0], 0, push(top.rule, rounds, top.rest)));
    }
    if (done >= node.lowest) pending.push_back(top.rest);
  } else if (node.kind == Kind::state) {
    const uint32_t steps = node.highest == unbounded ? 0 : done + 1;
    for (size_t index = 0; index < node.children.size(); index += 2) {
      const Rule next = node.children[index + 1];
      if (uint64_t{steps} + grammar_[next].lowest > node.highest) continue;
      pending.push_back(push(node.children[index], 0, push(next, steps, top.rest)));
    }
    if (node.lowest == 0) pending.push_back(top.rest);
  } else if (node.children.empty()) {
    pending.push_back(top.rest);
  } else {
    const Stack rest = done + 1 < node.children.size() ? push(top.rule, done + 1, top.rest) : top.rest;
    pending.push_back(push(node.children[done], 0, rest));
  }
}

// Expands the stacks until each is empty or waits for a byte.
State Automaton::state_of(std::vector<Stack> pending) {
  std::vector<Stack> waiting;
  ++closures_;
  for (size_t steps = 0; !pending.empty() && (steps < max_closure_steps || waiting.empty()); ++steps) {
    const Stack stack = pending.back();
    pending.pop_back();
    if (std::exchange(visits_[stack], closures_) == closures_) continue;
    const Frame top = frames_[stack];
    if (stack != bottom && !grammar_[top.rule].productive) continue;
    if (stack == bottom || grammar_[top.rule].kind <= Kind::range) {
      waiting.push_back(stack);
    } else {
      expand(top, pending);
    }
  }
  is_exact_ &= pending.empty();
  work_ += waiting.size();
  std::ranges::sort(waiting);
  return intern(std::move(waiting));
}

State Automaton::intern(std::vector<Stack> stacks) {
  const auto [entry, is_new] = states_.try_emplace(std::move(stacks), transitions_.size());
  if (is_new) {
    work_ += work_of_a_state;
    held_bytes_ += entry->first.capacity() * sizeof(Stack);
    stacks_of_.push_back(&entry->first);
    transitions_.emplace_back().fill(unknown);
  }
  return entry->second;
}

// Also fills in the neighbouring bytes that the state cannot tell from this one.
State Automaton::compute(State state, uint8_t byte) {
  uint32_t first = 0;
  uint32_t last = 255;
  std::vector<Stack> advanced;
  work_ += 1 + stacks_of_[state]->size() / 8;
  for (const Stack stack : *stacks_of_[state]) {
    if (stack == bottom) continue;
    const Frame top = frames_[stack];
    const Grammar::Node& node = grammar_[top.rule];
    const bool is_text = node.kind == Kind::text;
    const uint32_t lowest = is_text ? static_cast<uint8_t>(node.text[top.progress]) : node.lowest;
    const uint32_t highest = is_text ? lowest : node.highest;
    if (byte < lowest) {
      last = std::min(last, lowest - 1);
    } else if (byte > highest) {
      first = std::max(first, highest + 1);
    } else {
      first = std::max(first, lowest);
      last = std::min(last, highest);
      advanced.push_back(top.progress + 1 < node.text.size() ? push(top.rule, top.progress + 1, top.rest) : top.rest);
    }
  }
  const State target = advanced.empty() ? dead : state_of(std::move(advanced));
  std::fill(transitions_[state].begin() + first, transitions_[state].begin() + last + 1, target);
  return target;
}

}  // namespace engine::grammar
