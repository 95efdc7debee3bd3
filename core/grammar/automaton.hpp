#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/grammar/grammar.hpp"

namespace engine::grammar {

using State = uint32_t;

/// The deterministic automaton of a grammar, built as far as it is walked. A state is a set of stacks, each of which
/// says what is left to match. Stacks and states are interned, so a step that was taken before is one table look-up.
/// Every state but `dead` can still reach an end.
class Automaton {
 public:
  static constexpr State dead = 0;

  /// The grammar is finished, and outlives the automaton.
  explicit Automaton(const Grammar& grammar);

  State start() { return start(grammar_.start()); }
  State start(Rule rule) { return state_of({push(rule, 0, bottom)}); }

  State next(State state, uint8_t byte) {
    const State known = transitions_[state][byte];
    return known != unknown ? known : compute(state, byte);
  }

  State next(State state, std::string_view bytes);

  /// Whether the text may end here.
  bool accepts(State state) const { return state != dead && stacks_of_[state]->front() == bottom; }

  /// Roughly.
  size_t bytes() const { return transitions_.size() * sizeof(transitions_[0]) + 64 * frames_.size() + held_bytes_; }
  /// So far, in the steps of a Budget.
  size_t work() const { return work_; }
  /// False once a state was so ambiguous that some of its ways on were dropped.
  bool is_exact() const { return is_exact_; }

  /// Frees every state but this one, and returns its new number.
  State forget_all_but(State state);

 private:
  using Stack = uint32_t;
  static constexpr Stack bottom = 0;
  static constexpr State unknown = ~State{0};

  struct Frame {
    Rule rule = 0;
    uint32_t progress = 0;  // bytes of a text, parts of a sequence, rounds of a repeat or steps up to a state
    Stack rest = bottom;

    bool operator==(const Frame&) const = default;
  };

  struct FrameHash {
    size_t operator()(const Frame& frame) const {
      return (uint64_t{frame.rule} << 32 | frame.progress) * 0x9E3779B97F4A7C15U + frame.rest;
    }
  };

  Stack push(Rule rule, uint32_t progress, Stack rest);
  void expand(const Frame& top, std::vector<Stack>& pending);
  State state_of(std::vector<Stack> pending);
  State intern(std::vector<Stack> stacks);
  State compute(State state, uint8_t byte);

  const Grammar& grammar_;
  std::vector<Frame> frames_{1};
  std::unordered_map<Frame, Stack, FrameHash> stacks_;
  std::vector<uint32_t> visits_{0};  // for each stack, the last closure that met it
  uint32_t closures_ = 0;
  size_t work_ = 0;
  bool is_exact_ = true;

  std::map<std::vector<Stack>, State> states_;
  size_t held_bytes_ = 0;  // by its keys
  std::vector<const std::vector<Stack>*> stacks_of_;
  std::vector<std::array<State, 256>> transitions_;
};

}  // namespace engine::grammar
