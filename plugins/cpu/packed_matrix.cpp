#include "packed_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "arithmetic.hpp"
#include "packed_block.hpp"

namespace engine::cpu {
namespace {

std::optional<FloatFormat> find_float_format(const kit::Encoding& encoding) {
  if (encoding.name == "f32") return FloatFormat::f32;
  if (encoding.name == "f16") return FloatFormat::f16;
  if (encoding.name == "bf16") return FloatFormat::bf16;
  return std::nullopt;
}

std::byte* unit_at(const Strip& strip, size_t unit) {
  return strip.first + unit % float_streams * strip.stream_stride + unit / float_streams * strip.column_stride;
}

template <size_t Bytes>
void scatter(const std::byte* stored, size_t bytes, Strip strip, size_t row) {
  strip.first += row * Bytes;
  const size_t units = bytes / Bytes;
  for (size_t stream = 0; stream < float_streams; ++stream) {
    std::byte* out = unit_at(strip, stream);
    for (size_t i = stream; i < units; i += float_streams, out += strip.column_stride) {
      std::memcpy(out, stored + i * Bytes, Bytes);
    }
  }
  if (bytes % Bytes != 0) std::memcpy(unit_at(strip, units), stored + units * Bytes, bytes % Bytes);
}

/// Keeps streams whose length is a power of two out of each other's cache sets.
constexpr size_t stream_gap = 7 * cache_line_bytes;

}  // namespace

bool PackedMatrix::can_pack(const kit::Encoding& encoding) {
  return find_float_format(encoding) || find_integer_format(encoding) != nullptr;
}

PackedMatrix::PackedMatrix(const kit::Constant& constant, const Kernels& kernels)
    : encoding_(kit::find_encoding(constant.encoding)),
      integer_format_(find_integer_format(*encoding_)),
      float_format_(find_float_format(*encoding_).value_or(FloatFormat::f32)),
      kernels_(&kernels),
      strip_rows_(kernels.strip_rows),
      experts_(constant.dimensions.size() == 3 ? constant.dimensions[0] : 1),
      rows_(constant.rows() / experts_),
      width_(constant.width()),
      row_bytes_(encoding_->row_bytes(width_)),
      padded_width_(round_up(width_, float_streams * unit_columns())),
      expert_weights_(round_up(rows_, strip_rows_) * padded_width_),
      streams_(is_integer() ? integer_format_->bits : float_streams),
      stream_stride_(round_up(stream_bytes(experts_ * expert_weights_), cache_line_bytes) + stream_gap) {}

const ProductKernels* PackedMatrix::kernels(bool exact) const {
  if (is_integer()) return exact ? nullptr : &kernels_->integers->formats[index_of(*integer_format_)];
  if (float_format_ == FloatFormat::bf16 && !exact && kernels_->rounding_bf16 != nullptr)
    return kernels_->rounding_bf16;
  return &kernels_->floats[static_cast<size_t>(float_format_)];
}

PackedMatrix PackedMatrix::expert(size_t index) const {
  PackedMatrix one = *this;
  one.first_weight_ = index * expert_weights_;
  return one;
}

size_t PackedMatrix::stream_bytes(size_t weights) const {
  return is_integer() ? weights / 8 : weights / float_streams * encoding_->block_bytes;
}

size_t PackedMatrix::header_bytes(size_t weights) const {
  return is_integer() ? weights / integer_format_->block_size * integer_format_->header_bytes() : 0;
}

size_t PackedMatrix::bytes() const {
  return streams_ * stream_stride_ + round_up(header_bytes(experts_ * expert_weights_), cache_line_bytes);
}

Strip PackedMatrix::strip_at(size_t row, size_t column) const {
  const size_t band = row / band_rows * band_rows;
  const size_t strip_mask = ~(strip_rows_ - 1);
  const size_t rows_in_band = std::min(band_rows, (rows_ - band + strip_rows_ - 1) & strip_mask);
  const size_t weights_before = first_weight_ + band * padded_width_ + rows_in_band * column +
                                ((row - band) & strip_mask) * std::min(slab(), padded_width_ - column);
  return {data_ + stream_bytes(weights_before),
          stream_stride_,
          strip_rows_ * unit_bytes(),
          data_ + streams_ * stream_stride_ + header_bytes(weights_before),
          encoding_->levels,
          encoding_->unit};
}

void PackedMatrix::pack(Range rows, const std::byte* stored) const {
  for (size_t row = rows.begin; row < rows.end; row += strip_rows_) {
    for (size_t column = 0; column < width_; column += slab()) {
      pack_strip(stored + (row - rows.begin) * row_bytes_ + encoding_->row_bytes(column),
                 std::min(strip_rows_, rows.end - row), std::min(slab(), width_ - column), strip_at(row, column));
    }
  }
}

void PackedMatrix::pack_strip(const std::byte* stored, size_t rows, size_t columns, const Strip& strip) const {
  const size_t blocks = columns / encoding_->block_size;
  for (size_t row = 0; row < rows; ++row, stored += row_bytes_) {
    if (!is_integer()) {
      (unit_bytes() == 4 ? scatter<4> : scatter<2>)(stored, columns * encoding_->block_bytes, strip, row);
      continue;
    }
    kit::IntegerBlock unpacked;
    for (size_t block = 0; block < blocks; ++block) {
      encoding_->unpack(stored + block * encoding_->block_bytes, unpacked);
      PackedBlock(*integer_format_, strip, strip_rows_, block, row).pack(unpacked);
    }
  }
}

void PackedMatrix::decode(size_t row, Range columns, float* out) const {
  const size_t position = row % strip_rows_;
  const size_t step = is_integer() ? encoding_->block_size : unit_columns();
  for (size_t first = columns.begin; first < columns.end; first += slab()) {
    const Strip strip = strip_at(row, first);
    const size_t count = std::min(slab(), columns.end - first);
    for (size_t block = 0; block * step < count; ++block, out += step) {
      if (is_integer()) {
        PackedBlock(*integer_format_, strip, strip_rows_, block, position).decode(out);
      } else {
        encoding_->decode(unit_at(strip, block) + position * unit_bytes(), std::min(step, count - block * step), out);
      }
    }
  }
}

}  // namespace engine::cpu
