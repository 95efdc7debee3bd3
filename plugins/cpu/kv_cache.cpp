#include "kv_cache.hpp"

#include <algorithm>
#include <cstring>

#include "arithmetic.hpp"

namespace engine::cpu {
namespace {

template <size_t Bytes>
void scatter(const std::byte* elements, size_t count, std::byte* out, size_t stride) {
  for (size_t i = 0; i < count; ++i) std::memcpy(out + i * stride * Bytes, elements + i * Bytes, Bytes);
}

}  // namespace

KvCache::KvCache(const kit::Cache& shape, size_t page_size, const Kernels& kernels)
    : kernels_(&kernels),
      strip_rows_(kernels.strip_rows),
      element_bytes_(shape.element == "f32" ? 4 : 2),
      pool_(shape.pool),
      heads_(shape.heads),
      key_size_(shape.key_size),
      value_size_(shape.value_size),
      padded_value_size_(round_up(value_size_, strip_rows_)),
      page_size_(page_size),
      head_page_bytes_((key_size_ + padded_value_size_) * page_size * element_bytes_) {}

const ProductKernels& KvCache::kernels() const {
  return kernels_->floats[static_cast<size_t>(element_bytes_ == 2 ? FloatFormat::f16 : FloatFormat::f32)];
}

void KvCache::place(std::byte* data, size_t pages) {
  data_ = data;
  pages_ = pages;
}

void KvCache::copy_page(size_t source, size_t destination) const {
  for (size_t head = 0; head < heads_; ++head) {
    std::memmove(head_page({head, destination, 0}), head_page({head, source, 0}), head_page_bytes_);
  }
}

const std::byte* KvCache::as_elements(const float* x, size_t count, void* spare) const {
  if (element_bytes_ == 4) return reinterpret_cast<const std::byte*>(x);
  kernels_->to_f16(x, count, static_cast<uint16_t*>(spare));
  return static_cast<const std::byte*>(spare);
}

void KvCache::store_key(const Slot& slot, const float* key, void* spare) const {
  const size_t row = slot.token % strip_rows_;
  std::byte* out = keys({slot.head, slot.page, slot.token - row}, 0).first + row * element_bytes_;
  (element_bytes_ == 2 ? scatter<2> : scatter<4>)(as_elements(key, key_size_, spare), key_size_, out, strip_rows_);
}

void KvCache::store_value(const Slot& slot, const float* value, void* spare) const {
  const std::byte* elements = as_elements(value, value_size_, spare);
  for (size_t first = 0; first < value_size_; first += strip_rows_) {
    std::memcpy(values(slot, first).first, elements + first * element_bytes_,
                std::min(strip_rows_, value_size_ - first) * element_bytes_);
  }
}

}  // namespace engine::cpu
