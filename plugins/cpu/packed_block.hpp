// One row's share of a block of integer weights, in the layout of kernels/layout.hpp.
#pragma once

#include <engine/kit/encodings.hpp>

#include "kernels/layout.hpp"

namespace engine::cpu {

/// Null if no kernel reads the encoding.
const IntegerFormat* find_integer_format(const kit::Encoding& encoding);
/// Its place in IntegerKernels.
size_t index_of(const IntegerFormat& format);

class PackedBlock {
 public:
  PackedBlock(const IntegerFormat& format, const Strip& strip, size_t strip_rows, size_t block, size_t row);

  void pack(const kit::IntegerBlock& block) const;
  void decode(float* out) const;

 private:
  /// The row's element in the header's array that starts so many bytes into each row's share.
  template <typename T>
  T& header(size_t at) const {
    return reinterpret_cast<T*>(header_ + at * strip_rows_)[row_];
  }

  void pack_fields(const kit::IntegerBlock& block) const;
  float field(size_t index) const;
  float scale() const;
  /// Quants 4 * index to 4 * index + 3 of the block, unsigned.
  uint32_t quants(size_t index) const;

  const IntegerFormat& format_;
  const Strip& strip_;
  size_t strip_rows_;
  size_t row_;
  std::byte* header_;
  uint32_t* planes_;
  size_t plane_stride_;
};

}  // namespace engine::cpu
