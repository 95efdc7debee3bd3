#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

namespace engine::kit {

/// The part of std::span that the kit needs, for C++17.
template <typename T>
class Span {
 public:
  Span() = default;
  Span(T* data, size_t size) : data_(data), size_(size) {}
  template <typename Range,
            typename = std::enable_if_t<std::is_convertible_v<decltype(std::declval<Range&>().data()), T*> &&
                                        !std::is_same_v<std::decay_t<Range>, Span>>>
  Span(Range&& range) : data_(range.data()), size_(range.size()) {}  // NOLINT(bugprone-forwarding-reference-overload)

  T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }
  Span subspan(size_t offset, size_t count) const { return {data_ + offset, count}; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace engine::kit
