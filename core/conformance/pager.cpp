#include "core/conformance/pager.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace engine::conformance {

Pager::Pager(Generator& generator, uint32_t page_size, std::vector<uint32_t> windows, uint32_t tokens)
    : page_size_(page_size), windows_(std::move(windows)) {
  constexpr uint32_t partly_filled_pages = 20;
  for (size_t pool = 0; pool < windows_.size(); ++pool) {
    state_.pages.push_back(tokens / page_size + partly_filled_pages + pool);
    std::vector<uint32_t>& pages = free_.emplace_back(state_.pages.back());
    std::iota(pages.begin(), pages.end(), 0);
    for (uint32_t i = 1; i < pages.size(); ++i) std::swap(pages[i], pages[generator.below(i + 1)]);
  }
}

void Pager::use_slots(bool in_place) {
  constexpr uint32_t most_sequences = 16;
  state_.slots = 2 * most_sequences;
  in_place_ = in_place;
}

uint32_t Pager::take_page(size_t pool) {
  const uint32_t page = free_[pool].at(free_[pool].size() - 1);
  free_[pool].pop_back();
  return page;
}

kit::Step Pager::step(const std::vector<Run>& runs) {
  kit::Step step;
  step.copies = std::exchange(copies_, {});
  for (const Run& run : runs) {
    kit::Sequence& kept = sequences_[run.sequence];
    kept.tokens = run.tokens;
    kept.page_tables.resize(windows_.size());
    for (size_t pool = 0; pool < windows_.size(); ++pool) {
      std::vector<uint32_t>& table = kept.page_tables[pool];
      while (table.size() * page_size_ < kept.past + run.tokens) table.push_back(take_page(pool));
      const uint32_t first_seen = windows_[pool] == 0 ? 0 : kept.past - std::min(kept.past, windows_[pool] - 1);
      std::fill_n(table.begin(), first_seen / page_size_, kit::none);
    }
    if (state_.slots != 0) {
      const uint32_t own = state_.slots - 1 - 2 * run.sequence;
      kept.source_slot = kept.past == 0 ? kit::none : kept.destination_slot;
      kept.destination_slot = in_place_ || kept.source_slot != own ? own : own - 1;
    }
    step.sequences.push_back(kept);
    kept.past += run.tokens;
  }
  return step;
}

void Pager::fork(int source, int destination) {
  kit::Sequence& forked = sequences_[destination] = sequences_[source];
  if (forked.past % page_size_ == 0) return;
  for (uint32_t pool = 0; pool < windows_.size(); ++pool) {
    uint32_t& page = forked.page_tables[pool].back();
    copies_.push_back({pool, page, take_page(pool)});
    page = copies_.back().destination;
  }
}

void Pager::append(int source, int destination) {
  const kit::Sequence tail = sequences_.extract(source).mapped();
  kit::Sequence& whole = sequences_[destination];
  whole.past += tail.past;
  whole.page_tables.resize(windows_.size());
  for (size_t pool = 0; pool < windows_.size(); ++pool) {
    for (const uint32_t page : tail.page_tables[pool]) whole.page_tables[pool].push_back(page);
  }
}

const std::vector<std::vector<Pager::Run>>& conversation() {
  static const std::vector<std::vector<Pager::Run>> steps = {{{0, 17}},
                                                             {{0, 1}},
                                                             {{0, 70}},
                                                             {{0, 1}},
                                                             {{0, 2}},
                                                             {{0, 5}},
                                                             {{0, 1}},
                                                             {{1, 1}},
                                                             {{2, 9}, {0, 1}, {3, 33}, {1, 8}},
                                                             {{0, 1}, {1, 1}, {2, 1}, {3, 1}},
                                                             {{3, 2}, {1, 1}}};
  return steps;
}

kit::Bytes positions_of(const kit::Step& step, int32_t offset) {
  std::vector<int32_t> positions;
  for (const kit::Sequence& sequence : step.sequences) {
    for (uint32_t i = 0; i < sequence.tokens; ++i)
      positions.push_back(offset + static_cast<int32_t>(sequence.past + i));
  }
  return kit::to_bytes(positions);
}

}  // namespace engine::conformance
