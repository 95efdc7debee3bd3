#pragma once

#include <engine/kit/step.hpp>
#include <map>
#include <vector>

#include "core/conformance/generator.hpp"

namespace engine::conformance {

/// Plays the scheduler: keeps some numbered sequences, and hands them pages in a shuffled order.
class Pager {
 public:
  /// There is a pool for each window, where 0 is no limit, with room for `tokens` in all.
  Pager(Generator& generator, uint32_t page_size, std::vector<uint32_t> windows, uint32_t tokens = 1024);

  /// Gives the sequences slots too. Unless they work in place, they take turns in two, so that a step can be repeated.
  void use_slots(bool in_place);

  const kit::StateSize& state() const { return state_; }

  struct Run {
    int sequence;
    uint32_t tokens;
  };

  /// The next tokens of these sequences, with no inputs yet. Pages that lie behind a window are left out.
  kit::Step step(const std::vector<Run>& runs);

  /// Starts a sequence as a copy of another. They share the full pages, and the next step copies the last one.
  void fork(int source, int destination);
  /// Moves a sequence's pages to the end of another, which must end with a full page.
  void append(int source, int destination);
  /// Starts a sequence again, on the pages that it has.
  void rewind(int sequence) { sequences_[sequence].past = 0; }

 private:
  uint32_t take_page(size_t pool);

  uint32_t page_size_;
  std::vector<uint32_t> windows_;
  bool in_place_ = false;
  kit::StateSize state_;
  std::vector<std::vector<uint32_t>> free_;  // for each pool
  std::map<int, kit::Sequence> sequences_;
  std::vector<kit::Copy> copies_;
};

/// Chunked prefill and decoding of sequence 0, then ragged steps and batched decoding with three more.
const std::vector<std::vector<Pager::Run>>& conversation();

/// The cache index of each of the step's tokens, plus `offset`, as an I32 input.
kit::Bytes positions_of(const kit::Step& step, int32_t offset = 0);

}  // namespace engine::conformance
