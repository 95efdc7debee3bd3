#include "core/runtime/page_pool.hpp"

#include <engine/kit/model.hpp>
#include <numeric>
#include <utility>

namespace engine {

PagePool::PagePool(uint32_t pages) : holders_(pages), free_(pages) { std::iota(free_.rbegin(), free_.rend(), 0U); }

uint32_t PagePool::take() {
  const uint32_t page = free_.back();
  free_.pop_back();
  holders_[page] = 1;
  return page;
}

void PagePool::release(uint32_t page) {
  if (page != kit::none && --holders_[page] == 0) free_.push_back(page);
}

PageTable& PageTable::operator=(PageTable&& other) noexcept {
  std::swap(pool_, other.pool_);
  pages_.swap(other.pages_);
  other.truncate(0);
  return *this;
}

bool PageTable::holds(size_t index) const { return pages_[index] != kit::none; }

PageTable PageTable::share(size_t count) const {
  PageTable shared(*pool_);
  shared.pages_.assign(pages_.data(), pages_.data() + count);
  for (const uint32_t page : shared.pages_) {
    if (page != kit::none) ++pool_->holders_[page];
  }
  return shared;
}

void PageTable::truncate(size_t count) {
  for (; pages_.size() > count; pages_.pop_back()) pool_->release(pages_.back());
}

void PageTable::drop(size_t index) { pool_->release(std::exchange(pages_[index], kit::none)); }

void PageTable::grow() { pages_.push_back(pool_->take()); }

void PageTable::replace(size_t index) { pool_->release(std::exchange(pages_[index], pool_->take())); }

}  // namespace engine
