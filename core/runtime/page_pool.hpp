#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace engine {

constexpr uint64_t pages_for(uint64_t tokens, uint32_t page_size) { return (tokens + page_size - 1) / page_size; }

/// The numbers of a device's cache pages or state slots, with a count of each one's holders. The page freed last is
/// handed out first, so that memory which was never needed stays untouched.
class PagePool {
 public:
  explicit PagePool(uint32_t pages);

  size_t size() const { return holders_.size(); }
  size_t free_pages() const { return free_.size(); }
  bool is_shared(uint32_t page) const { return holders_[page] > 1; }

 private:
  friend class PageTable;

  uint32_t take();
  void release(uint32_t page);

  std::vector<uint32_t> holders_;
  std::vector<uint32_t> free_;
};

/// The pages of one sequence in order, held until it is destroyed. The pool outlives it.
class PageTable {
 public:
  explicit PageTable(PagePool& pool) : pool_(&pool) {}
  PageTable(PageTable&& other) noexcept = default;
  PageTable& operator=(PageTable&& other) noexcept;
  ~PageTable() { truncate(0); }

  /// kit::none stands for one that was dropped.
  std::span<const uint32_t> pages() const { return pages_; }
  size_t size() const { return pages_.size(); }
  bool empty() const { return pages_.empty(); }
  bool holds(size_t index) const;
  bool is_shared(size_t index) const { return pool_->is_shared(pages_[index]); }

  /// Another table that holds the first `count` of these pages too.
  PageTable share(size_t count) const;
  void truncate(size_t count);
  /// Lets go of one page. The others keep their places.
  void drop(size_t index);

  /// These two need a free page in the pool.
  void grow();
  void replace(size_t index);

 private:
  PagePool* pool_;
  std::vector<uint32_t> pages_;
};

}  // namespace engine
