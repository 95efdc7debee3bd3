#pragma once

#include <engine/kit/step.hpp>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "core/runtime/capacity.hpp"
#include "core/runtime/page_pool.hpp"

namespace engine {

/// A device's state: a pool of pages for each window size and, after those, the slots of the recurrent layers.
struct StatePools {
  explicit StatePools(const Capacity& capacity);

  size_t slot_pool() const { return windows.size(); }
  bool is_recurrent() const { return pools.back().size() > 0; }

  uint32_t page_size;
  std::vector<uint32_t> windows;  ///< 0 for no limit
  std::vector<PagePool> pools;
};

/// What the device holds of one sequence. Besides what its next token needs, it keeps what lets a sequence that shares
/// only a prefix start from there: the pages that the windows have left behind, and checkpoints of the recurrent state.
/// Those are spare, and go when their pool runs out. The last to go are those of the anchors.
class SequenceState {
 public:
  /// Frees something, if need be in another pool than the one that ran out. Returns false if it cannot.
  using Reclaim = std::function<bool(size_t pool)>;

  /// The pools outlive it.
  explicit SequenceState(StatePools& pools);

  /// The tokens that it holds once the steps in flight have run.
  uint32_t length() const { return length_; }

  /// The longest prefix, of at most `limit` tokens, from which a sequence can go on.
  uint32_t resumable(uint32_t limit) const;
  /// The state of such a prefix, which is its only anchor.
  SequenceState share(uint32_t length) const;
  /// Goes back to such a prefix.
  void rewind(uint32_t length);

  /// Marks a length at which a later sequence is likely to part from this one.
  void anchor(uint32_t length) { anchors_.insert(length); }
  /// The most tokens that the next step may add without passing a length at which a checkpoint is wanted.
  uint32_t tokens_to_checkpoint(bool at_every_interval) const;

  /// Takes what a step of `count` tokens needs and, in the pools with no window, the pages for `total` tokens in all.
  /// The copies are to be made before the next step, even if it fails.
  bool reserve(uint32_t count, uint32_t total, const Reclaim& reclaim, std::vector<kit::Copy>& copies);
  kit::Sequence describe(uint32_t count) const;
  /// Once that step has been submitted: until then, no other sequence of the step may be given what this one reads.
  void advance(uint32_t count, bool keep_checkpoints);

  /// Lets go of the oldest spare page or checkpoint in a pool. Returns false if there is none.
  bool shed(size_t pool, bool even_anchored);
  /// Gives up its last page, and as many tokens as that takes. Returns false if it holds nothing.
  bool retreat();

  const PageTable& table(size_t pool) const { return tables_[pool]; }

 private:
  size_t first_page_needed(size_t pool, uint32_t length) const;
  bool is_anchored(size_t pool, size_t page) const;
  uint32_t latest_checkpoint(uint32_t limit) const;
  bool make_room(size_t pool, const Reclaim& reclaim, const std::function<bool()>& still_needed);

  StatePools* pools_;
  uint32_t length_ = 0;
  std::vector<PageTable> tables_;
  PageTable slot_;       // these hold one slot or none
  PageTable next_slot_;  // where the next step writes, if others hold `slot_` too
  std::map<uint32_t, PageTable> checkpoints_;
  std::set<uint32_t> anchors_;
};

}  // namespace engine
