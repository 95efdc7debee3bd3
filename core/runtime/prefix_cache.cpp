#include "core/runtime/prefix_cache.hpp"

#include <algorithm>

namespace engine {
namespace {

size_t common_prefix(std::span<const Token> left, std::span<const Token> right) {
  return std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first - left.begin();
}

}  // namespace

void PrefixCache::insert(std::vector<Token> tokens, PageTable table) {
  if (find(tokens).tokens == tokens.size()) return;
  entries_.remove_if([&](const Entry& entry) { return common_prefix(entry.tokens, tokens) == entry.tokens.size(); });
  entries_.push_front({std::move(tokens), std::move(table)});
  if (entries_.size() > capacity_) evict();
}

PrefixCache::Match PrefixCache::find(std::span<const Token> tokens) const {
  Match best;
  for (const Entry& entry : entries_) {
    const auto length = static_cast<uint32_t>(common_prefix(entry.tokens, tokens));
    if (length > best.tokens) best = {length, &entry.table};
  }
  return best;
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

}  // namespace engine
