#include "core/runtime/sequence_state.hpp"

#include <algorithm>
#include <limits>

namespace engine {

StatePools::StatePools(const Capacity& capacity) : page_size(capacity.limits.page_size), windows(capacity.windows) {
  for (const uint32_t pages : capacity.state.pages) pools.emplace_back(pages);
  pools.emplace_back(capacity.state.slots);
}

SequenceState::SequenceState(StatePools& pools)
    : pools_(&pools), slot_(pools.pools.back()), next_slot_(pools.pools.back()) {
  for (size_t pool = 0; pool < pools.windows.size(); ++pool) tables_.emplace_back(pools.pools[pool]);
}

size_t SequenceState::first_page_needed(size_t pool, uint32_t length) const {
  const uint32_t window = pools_->windows[pool];
  return window == 0 ? 0 : (length - std::min(length, window - 1)) / pools_->page_size;
}

uint32_t SequenceState::latest_checkpoint(uint32_t limit) const {
  const auto after = checkpoints_.upper_bound(limit);
  return after == checkpoints_.begin() ? 0 : std::prev(after)->first;
}

uint32_t SequenceState::resumable(uint32_t limit) const {
  uint32_t length = std::min(limit, length_);
  for (uint32_t tried = length + 1; tried != length;) {
    tried = length;
    if (pools_->is_recurrent() && length != length_) length = latest_checkpoint(length);
    for (size_t pool = 0; pool < tables_.size(); ++pool) {
      if (pools_->windows[pool] == 0) continue;
      for (size_t end = pages_for(length, pools_->page_size); end > first_page_needed(pool, length); --end) {
        if (!tables_[pool].holds(end - 1)) length = static_cast<uint32_t>(end - 1) * pools_->page_size;
      }
    }
  }
  return length;
}

SequenceState SequenceState::share(uint32_t length) const {
  SequenceState shared(*pools_);
  if (length == 0) return shared;
  shared.length_ = length;
  shared.anchors_ = {length};
  for (size_t pool = 0; pool < tables_.size(); ++pool) {
    shared.tables_[pool] = tables_[pool].share(pages_for(length, pools_->page_size));
  }
  if (!pools_->is_recurrent()) return shared;
  shared.slot_ = (length == length_ ? slot_ : checkpoints_.at(length)).share(1);
  shared.checkpoints_.emplace(length, shared.slot_.share(1));
  for (const auto& [place, slot] : checkpoints_) {
    if (place < length) shared.checkpoints_.emplace(place, slot.share(1));
  }
  return shared;
}

void SequenceState::rewind(uint32_t length) {
  for (PageTable& table : tables_) table.truncate(pages_for(length, pools_->page_size));
  if (length == 0) {
    slot_.truncate(0);
  } else if (pools_->is_recurrent() && length != length_) {
    slot_ = checkpoints_.at(length).share(1);
  }
  checkpoints_.erase(checkpoints_.upper_bound(length), checkpoints_.end());
  length_ = length;
}

uint32_t SequenceState::tokens_to_checkpoint(bool at_every_interval) const {
  uint32_t tokens = std::numeric_limits<uint32_t>::max();
  if (!pools_->is_recurrent()) return tokens;
  if (at_every_interval) tokens = checkpoint_interval - length_ % checkpoint_interval;
  const auto anchor = anchors_.upper_bound(length_);
  return anchor == anchors_.end() ? tokens : std::min(tokens, *anchor - length_);
}

// Returns whether a page is free, or none is needed any more.
bool SequenceState::make_room(size_t pool, const Reclaim& reclaim, const std::function<bool()>& still_needed) {
  while (pools_->pools[pool].free_pages() == 0 && still_needed()) {
    if (!reclaim(pool)) return false;
  }
  return true;
}

bool SequenceState::reserve(uint32_t count, uint32_t total, const Reclaim& reclaim, std::vector<kit::Copy>& copies) {
  const uint32_t page_size = pools_->page_size;
  for (uint32_t pool = 0; pool < tables_.size(); ++pool) {
    PageTable& table = tables_[pool];
    while (table.size() < pages_for(pools_->windows[pool] == 0 ? total : length_ + count, page_size)) {
      if (!make_room(pool, reclaim, [] { return true; })) return false;
      table.grow();
    }

    // A shared prefix may end within a page, which must be this sequence's own before it is written.
    const size_t index = length_ / page_size;
    if (!make_room(pool, reclaim, [&] { return table.is_shared(index); })) return false;
    if (!table.is_shared(index)) continue;
    const uint32_t source = table.pages()[index];
    table.replace(index);
    copies.push_back({pool, source, table.pages()[index]});
  }

  const auto needs_slot = [&] { return pools_->is_recurrent() && (slot_.empty() || slot_.is_shared(0)); };
  if (!make_room(pools_->slot_pool(), reclaim, needs_slot)) return false;
  if (needs_slot()) next_slot_.grow();
  return true;
}

kit::Sequence SequenceState::describe(uint32_t count) const {
  kit::Sequence sequence{.tokens = count, .past = length_};
  for (const PageTable& table : tables_) {
    const auto pages = table.pages().first(pages_for(length_ + count, pools_->page_size));
    sequence.page_tables.emplace_back(pages.begin(), pages.end());
  }
  if (!slot_.empty()) sequence.source_slot = slot_.pages().front();
  sequence.destination_slot = next_slot_.empty() ? sequence.source_slot : next_slot_.pages().front();
  return sequence;
}

void SequenceState::advance(uint32_t count, bool keep_checkpoints) {
  const bool passes_interval = length_ / checkpoint_interval != (length_ + count) / checkpoint_interval;
  length_ += count;
  if (!next_slot_.empty()) slot_ = std::move(next_slot_);
  if (keep_checkpoints && pools_->is_recurrent() && (passes_interval || anchors_.contains(length_))) {
    checkpoints_.emplace(length_, slot_.share(1));
  }
}

bool SequenceState::is_anchored(size_t pool, size_t page) const {
  const auto anchor = anchors_.upper_bound(static_cast<uint32_t>(page * pools_->page_size));
  return anchor != anchors_.end() && first_page_needed(pool, *anchor) <= page;
}

bool SequenceState::shed(size_t pool, bool even_anchored) {
  if (pool == pools_->slot_pool()) {
    const auto spare = std::ranges::find_if(
        checkpoints_, [&](const auto& checkpoint) { return even_anchored || !anchors_.contains(checkpoint.first); });
    if (spare == checkpoints_.end()) return false;
    checkpoints_.erase(spare);
    return true;
  }
  for (size_t page = 0, end = first_page_needed(pool, length_); page < end; ++page) {
    if (!tables_[pool].holds(page) || (!even_anchored && is_anchored(pool, page))) continue;
    tables_[pool].drop(page);
    return true;
  }
  return false;
}

bool SequenceState::retreat() {
  const size_t written = pages_for(length_, pools_->page_size);
  bool had_unwritten = false;
  for (PageTable& table : tables_) {
    if (table.size() <= written) continue;
    table.truncate(table.size() - 1);
    had_unwritten = true;
  }
  if (had_unwritten || length_ == 0) return had_unwritten;
  rewind(resumable(static_cast<uint32_t>(written - 1) * pools_->page_size));
  return true;
}

}  // namespace engine
