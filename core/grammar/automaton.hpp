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

  State start() { return state_of({push(grammar_.start(), 0, bottom)}); }

  State next(State state, uint8_t byte) {
    const State known = transitions_[state][byte];
    return known != unknown ? known : compute(state, byte);
  }

  State next(State state, std::string_view bytes);

  /// Whether the text may end here.
  bool accepts(State state) const { return state != dead && stacks_of_[state]->front() == bottom; }

  size_t size() const { return transitions_.size(); }

  /// Frees every state but this one, and returns its new number.
  State forget_all_but(State state);

 private:
  using Stack = uint32_t;
  static constexpr Stack bottom = 0;
  static constexpr State unknown = ~State{0};

  struct Frame {
    Rule rule = 0;
    uint32_t progress = 0;  // bytes of a text, parts of a sequence or rounds of a repeat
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

  std::map<std::vector<Stack>, State> states_;
  std::vector<const std::vector<Stack>*> stacks_of_;
  std::vector<std::array<State, 256>> transitions_;
};

}  // namespace engine::grammar
