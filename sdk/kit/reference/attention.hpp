#pragma once

#include <engine/kit/reference.hpp>
#include <memory>

namespace engine::kit {

/// Keys and values in f32. A page holds, for each of its tokens, the keys of all heads and then their values.
class PagedCache {
 public:
  /// Leaves the memory untouched, so that pages that are never used cost nothing.
  PagedCache(const Cache& shape, uint32_t page_size, uint32_t page_count);

  static size_t token_floats(const Cache& shape) { return shape.heads * (size_t{shape.key_size} + shape.value_size); }

  float* token(const Sequence& sequence, size_t index) const;
  void copy_page(uint32_t source, uint32_t destination);

 private:
  uint32_t pool_;
  size_t page_size_;
  size_t token_floats_;
  std::unique_ptr<float[]> pages_;
};

/// `cache` is null for a node that has none.
void run_attention(const Call& call, PagedCache* cache);

}  // namespace engine::kit
