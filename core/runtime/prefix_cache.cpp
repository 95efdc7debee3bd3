#include "core/runtime/prefix_cache.hpp"

#include <algorithm>

namespace engine {

uint32_t common_prefix(std::span<const Token> left, std::span<const Token> right) {
  return std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first - left.begin();
}

bool PrefixMatch::consider(const SequenceState& other, uint32_t common_tokens) {
  common = std::max(common, common_tokens);
  const uint32_t resumable = common_tokens > tokens ? other.resumable(common_tokens) : 0;
  if (resumable <= tokens) return false;
  state = &other;
  tokens = resumable;
  return true;
}

void PrefixCache::insert(std::vector<Token> tokens, SequenceState state) {
  entries_.remove_if(
      [&](const Entry& entry) { return state.resumable(common_prefix(entry.tokens, tokens)) == entry.tokens.size(); });
  if (find(tokens).tokens == tokens.size()) return;
  entries_.push_front({std::move(tokens), std::move(state)});
  if (entries_.size() > capacity_) evict();
}

PrefixMatch PrefixCache::find(std::span<const Token> tokens) {
  PrefixMatch match;
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (match.consider(entry->state, common_prefix(entry->tokens, tokens))) best = entry;
  }
  // A few tokens in common, such as a template's opening, are no reason to keep a long sequence.
  if (best != entries_.end() && match.tokens >= best->tokens.size() / 2) {
    entries_.splice(entries_.begin(), entries_, best);
  }
  return match;
}

bool PrefixCache::shed(size_t pool) {
  return std::any_of(entries_.rbegin(), entries_.rend(), [&](Entry& entry) { return entry.state.shed(pool, false); });
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

}  // namespace engine
