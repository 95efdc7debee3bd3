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
      format_(shape.element == "f32"  ? FloatFormat::f32
              : shape.element == "q8" ? FloatFormat::i8
                                      : FloatFormat::f16),
      element_bytes_(format_ == FloatFormat::f32   ? 4
                     : format_ == FloatFormat::f16 ? 2
                                                   : 1),
      pool_(shape.pool),
      heads_(shape.heads),
      key_size_(shape.key_size),
      value_size_(shape.value_size),
      page_size_(page_size),
      element_page_bytes_((key_size_ + round_up(value_size_, strip_rows_)) * page_size * element_bytes_),
      head_page_bytes_(element_page_bytes_ + (format_ == FloatFormat::i8 ? 2 * page_size * sizeof(float) : 0)) {}

void KvCache::place(std::byte* data, size_t pages) {
  data_ = data;
  pages_ = pages;
}

void KvCache::copy_page(size_t source, size_t destination) const {
  for (size_t head = 0; head < heads_; ++head) {
    std::memmove(head_page({head, destination, 0}), head_page({head, source, 0}), head_page_bytes_);
  }
}

const std::byte* KvCache::as_elements(std::span<const float> x, void* spare, float* scales, size_t token) const {
  if (format_ == FloatFormat::f32) return std::as_bytes(x).data();
  if (format_ == FloatFormat::f16) {
    kernels_->to_f16(x.data(), x.size(), static_cast<uint16_t*>(spare));
  } else {
    scales[token] = kernels_->to_i8(x.data(), x.size(), static_cast<int8_t*>(spare));
  }
  return static_cast<const std::byte*>(spare);
}

void KvCache::store_key(const Slot& slot, const float* key, void* spare) const {
  const size_t row = slot.token % strip_rows_;
  std::byte* out = keys({slot.head, slot.page, slot.token - row}, 0).first + row * element_bytes_;
  const auto scatter_elements = element_bytes_ == 1 ? scatter<1> : element_bytes_ == 2 ? scatter<2> : scatter<4>;
  scatter_elements(as_elements({key, key_size_}, spare, key_scales(slot), slot.token), key_size_, out, strip_rows_);
}

void KvCache::store_value(const Slot& slot, const float* value, void* spare) const {
  const std::byte* elements = as_elements({value, value_size_}, spare, value_scales(slot), slot.token);
  for (size_t first = 0; first < value_size_; first += strip_rows_) {
    std::memcpy(values(slot, first).first, elements + first * element_bytes_,
                std::min(strip_rows_, value_size_ - first) * element_bytes_);
  }
}

}  // namespace engine::cpu
