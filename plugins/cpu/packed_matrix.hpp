#pragma once

#include <engine/kit/encodings.hpp>
#include <engine/kit/model.hpp>

#include "kernels/kernels.hpp"

namespace engine::cpu {

/// A weight matrix, or a stack of one for each expert, as the kernels read it: [expert][band][slab][strip], in each of
/// the streams of layout.hpp. That is the order in which a product walks it. It holds the file's values exactly, with
/// zeros to fill an expert's last strip and a few cache lines between streams. A view: it does not own its memory.
class PackedMatrix {
 public:
  static bool can_pack(const kit::Encoding& encoding);

  PackedMatrix(const kit::Constant& constant, const Kernels& kernels);

  size_t experts() const { return experts_; }
  /// Of one expert.
  size_t rows() const { return rows_; }
  size_t width() const { return width_; }
  size_t row_bytes() const { return row_bytes_; }
  size_t bytes() const;
  bool is_integer() const { return integer_format_ != nullptr; }

  /// Null if they would round the activations of an exact node.
  const ProductKernels* kernels(bool exact) const;

  /// `data` is bytes() of zeros, aligned to a cache line.
  void place(std::byte* data) { data_ = data; }

  /// One expert's matrix.
  PackedMatrix expert(size_t index) const;

  /// Takes rows as the file stores them. Threads may pack different strips at once.
  void pack(Range rows, const std::byte* stored) const;

  /// The strip that holds `row`, in the slab that starts at `column`.
  Strip strip_at(size_t row, size_t column) const;

  /// Decodes part of a row that starts a slab.
  void decode(size_t row, Range columns, float* out) const;

 private:
  size_t slab() const { return is_integer() ? integer_slab : float_slab; }
  /// The floating-point columns that lie together in a stream, and their size.
  size_t unit_columns() const { return float_format_ == FloatFormat::bf16 ? 2 : 1; }
  size_t unit_bytes() const { return unit_columns() * encoding_->block_bytes; }

  void pack_strip(const std::byte* stored, size_t rows, size_t columns, const Strip& strip) const;
  /// What so many weights take in each stream, and in the headers.
  size_t stream_bytes(size_t weights) const;
  size_t header_bytes(size_t weights) const;

  const kit::Encoding* encoding_;
  const IntegerFormat* integer_format_;
  FloatFormat float_format_;
  const Kernels* kernels_;
  size_t strip_rows_;
  size_t experts_;
  size_t rows_;
  size_t width_;
  size_t row_bytes_;
  size_t padded_width_;
  size_t expert_weights_;  ///< with the padding
  size_t streams_;
  size_t stream_stride_;
  size_t first_weight_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace engine::cpu
