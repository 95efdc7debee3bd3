#include "core/grammar/matcher.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine::grammar {
namespace {

// A mask takes up to 32 KiB, so between two tokens these hold a request to a few MiB.
constexpr size_t max_automaton_bytes = 8 << 20;
constexpr size_t max_masks = 64;
constexpr size_t max_work_of_a_mask = 2'000'000;  // every other sequence waits for it

struct ByteRange {
  uint8_t lowest;
  uint8_t highest;
};

constexpr ByteRange tail{0x80, 0xBF};

// The well-formed UTF-8 sequences, without the characters that JSON escapes. Each is ended by a range of zeros.
constexpr ByteRange plain_characters[][5] = {{{0x20, 0x21}},
                                             {{0x23, 0x5B}},
                                             {{0x5D, 0x7F}},
                                             {{0xC2, 0xDF}, tail},
                                             {{0xE0, 0xE0}, {0xA0, 0xBF}, tail},
                                             {{0xE1, 0xEC}, tail, tail},
                                             {{0xED, 0xED}, {0x80, 0x9F}, tail},
                                             {{0xEE, 0xEF}, tail, tail},
                                             {{0xF0, 0xF0}, {0x90, 0xBF}, tail, tail},
                                             {{0xF1, 0xF3}, tail, tail, tail},
                                             {{0xF4, 0xF4}, {0x80, 0x8F}, tail, tail}};

// Adds the states that the rest of a shape leads to. False if any of its characters is refused.
bool follow(Automaton& automaton, State state, std::span<const ByteRange> shape, std::vector<State>& ends) {
  if (shape[0].highest == 0) {
    if (std::ranges::find(ends, state) == ends.end()) ends.push_back(state);
    return true;
  }
  State previous = Automaton::dead;
  for (unsigned byte = shape[0].lowest; byte <= shape[0].highest; ++byte) {
    const State next = automaton.next(state, static_cast<uint8_t>(byte));
    if (next == Automaton::dead || (next != previous && !follow(automaton, next, shape.subspan(1), ends))) return false;
    previous = next;
  }
  return true;
}

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar, std::shared_ptr<const TokenTrie> trie)
    : grammar_(std::move(grammar)), trie_(std::move(trie)), automaton_(*grammar_), state_(automaton_.start()) {}

std::span<const uint32_t> Matcher::mask() {
  const auto [entry, is_new] = masks_.try_emplace(state_);
  if (is_new) entry->second = compute_mask();
  return entry->second;
}

void Matcher::accept(Token token) {
  if (trie_->tokenizer().is_end(token)) return;
  state_ = automaton_.next(state_, marked_bytes(trie_->tokenizer(), token));
  if (masks_.size() > max_masks) masks_.clear();
  if (automaton_.bytes() <= max_automaton_bytes) return;
  state_ = automaton_.forget_all_but(state_);
  masks_.clear();
  plain_runs_.clear();
}

void Matcher::require_complete() const {
  if (has_given_up_) {
    bad_input("the schema is too ambiguous: finding the tokens that it allows takes over {} steps", max_work_of_a_mask);
  }
  if (!automaton_.accepts(state_)) fail("this model has no tokens for what the schema demands");
}

// How many plain characters, up to the limit, are sure to be taken whichever they are. It may fall short of the truth.
uint8_t Matcher::plain_run(State state, uint8_t limit) {
  const PlainRun known = plain_runs_[state];
  if (known.limit >= limit || known.length < known.limit) return std::min(known.length, limit);
  std::vector<State> ends;
  uint8_t length = limit;
  for (const auto& shape : plain_characters) {
    const bool may_go_on = automaton_.work() + max_work_of_a_mask / 2 < work_limit_;
    if (length > 0 && !(may_go_on && follow(automaton_, state, shape, ends))) length = 0;
  }
  for (const State end : ends) {
    if (length > 1) length = 1 + plain_run(end, length - 1);
  }
  plain_runs_[state] = {length, limit};
  return length;
}

std::vector<uint32_t> Matcher::compute_mask() {
  work_limit_ = automaton_.work() + max_work_of_a_mask;
  const uint8_t run = plain_run(state_, TokenTrie::longest_plain);
  std::vector<uint32_t> mask = trie_->plain_mask(run);
  const auto allow = [&](uint32_t token) { mask[token / 32] |= 1U << token % 32; };

  const std::span<const TokenTrie::Node> nodes = trie_->nodes();
  const std::span<const Token> tokens = trie_->tokens();
  std::vector<State> path(trie_->height() + 1, state_);
  for (size_t index = 0; index + 1 < nodes.size() && automaton_.work() <= work_limit_;) {
    const TokenTrie::Node& node = nodes[index];
    const State state = node.plain_run <= run ? Automaton::dead : automaton_.next(path[node.depth], node.byte);
    if (state == Automaton::dead) {
      index = node.after_subtree;
      continue;
    }
    path[node.depth + 1] = state;
    ++index;
    for (uint32_t entry = node.first_token; entry < nodes[index].first_token; ++entry) allow(tokens[entry]);
  }

  has_given_up_ |= automaton_.work() > work_limit_;
  if (has_given_up_) std::ranges::fill(mask, 0);
  if (automaton_.accepts(state_) || std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
    for (const Token token : trie_->tokenizer().end_tokens()) {
      if (static_cast<uint32_t>(token) < trie_->vocabulary_size()) allow(token);
    }
  }
  return mask;
}

}  // namespace engine::grammar
