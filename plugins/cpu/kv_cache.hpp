#pragma once

#include <engine/kit/model.hpp>
#include <span>

#include "kernels/kernels.hpp"

namespace engine::cpu {

/// The keys and values of one layer, as [head][page][keys, values], so that a head's consecutive pages are one stream.
/// Both are strips of floating-point weights (layout.hpp): a key strip's rows are tokens, and a value strip's rows are
/// elements. The two products of attention so use the kernels of a linear. In 8 bits, a scale for each key and
/// then for each value follows. A view: it does not own its memory.
class KvCache {
 public:
  /// The page size is a multiple of the kernels' strip.
  KvCache(const kit::Cache& shape, size_t page_size, const Kernels& kernels);

  size_t page_bytes() const { return heads_ * head_page_bytes_; }
  size_t page_size() const { return page_size_; }
  size_t pool() const { return pool_; }
  const ProductKernels& kernels() const { return kernels_->floats[static_cast<size_t>(format_)]; }

  /// `data` holds page_bytes() for each page.
  void place(std::byte* data, size_t pages);

  void copy_page(size_t source, size_t destination) const;

  struct Slot {
    size_t head;
    size_t page;
    size_t token;  ///< within the page
  };

  /// `spare` has room for a key or a value.
  void store_key(const Slot& slot, const float* key, void* spare) const;
  void store_value(const Slot& slot, const float* value, void* spare) const;

  /// The strip of keys that starts at the slot's token, from `element` on.
  Strip keys(const Slot& slot, size_t element) const {
    return strip_at(slot, slot.token * key_size_ + element * strip_rows_);
  }

  /// The strip of values that starts at `element`, from the slot's token on.
  Strip values(const Slot& slot, size_t element) const {
    return strip_at(slot, (key_size_ + element) * page_size_ + slot.token * strip_rows_);
  }

  /// Null unless the cache is in 8 bits.
  float* key_scales(const Slot& slot) const {
    return format_ == FloatFormat::i8 ? reinterpret_cast<float*>(head_page(slot) + element_page_bytes_) : nullptr;
  }
  float* value_scales(const Slot& slot) const {
    return format_ == FloatFormat::i8 ? key_scales(slot) + page_size_ : nullptr;
  }

 private:
  std::byte* head_page(const Slot& slot) const { return data_ + (slot.head * pages_ + slot.page) * head_page_bytes_; }
  Strip strip_at(const Slot& slot, size_t offset) const {
    return plain_strip(head_page(slot) + offset * element_bytes_, strip_rows_ * element_bytes_);
  }
  const std::byte* as_elements(std::span<const float> x, void* spare, float* scales, size_t token) const;

  const Kernels* kernels_;
  size_t strip_rows_;
  FloatFormat format_;
  size_t element_bytes_;
  size_t pool_;
  size_t heads_;
  size_t key_size_;
  size_t value_size_;
  size_t page_size_;
  size_t element_page_bytes_;
  size_t head_page_bytes_;
  std::byte* data_ = nullptr;
  size_t pages_ = 0;
};

}  // namespace engine::cpu
