#include "packed_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "arithmetic.hpp"

namespace engine::cpu {
namespace {

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

const IntegerFormat* find_integer_format(const kit::Encoding& encoding) {
  for (const IntegerFormat& format : integer_formats) {
    if (format.bits == encoding.bits && format.block_size == encoding.block_size &&
        format.group_size == encoding.group_size && format.has_offset == encoding.has_offset &&
        format.zero_point() == encoding.zero_point && format.block_bytes() == encoding.block_bytes) {
      return &format;
    }
  }
  return nullptr;
}

std::optional<FloatFormat> find_float_format(const kit::Encoding& encoding) {
  if (encoding.name == "f32") return FloatFormat::f32;
  if (encoding.name == "f16") return FloatFormat::f16;
  if (encoding.name == "bf16") return FloatFormat::bf16;
  return std::nullopt;
}

/// Where a row's element lies in a column of a strip.
size_t float_position(FloatFormat format, size_t row, size_t strip_rows) {
  const size_t lanes = strip_rows / 2;
  return format == FloatFormat::bf16 ? row % lanes * 2 + row / lanes : row;
}

/// One row's share of a block of a strip.
class BlockRow {
 public:
  BlockRow(const IntegerFormat& format, const Strip& strip, size_t strip_rows, size_t block, size_t row)
      : format_(format), stride_(strip_rows), plane_stride_(strip.stream_stride / 4) {
    std::byte* header = strip.headers + block * format.header_bytes() * strip_rows;
    scales_ = reinterpret_cast<uint16_t*>(header) + row;
    fields_ = reinterpret_cast<uint32_t*>(header + format.fields_at() * strip_rows) + row;
    planes_ = reinterpret_cast<uint32_t*>(strip.first) + block * format.block_size / run_size * strip_rows + row;
  }

  void pack(const kit::IntegerBlock& block) const {
    scales_[0] = block.scale;
    if (format_.has_offset) scales_[stride_] = block.offset;
    if (format_.groups() > 1) pack_fields(block);
    for (size_t run = 0; run < format_.block_size / run_size; ++run) {
      pack_run(block.quants + run * run_size, planes_ + run * stride_);
    }
  }

  void decode(float* out) const {
    const size_t groups = format_.groups();
    for (size_t group = 0; group < groups; ++group) {
      const float scale = kit::from_f16(scales_[0]) * field(group);
      const float offset = format_.has_offset ? kit::from_f16(scales_[stride_]) * field(groups + group) : 0;
      for (size_t word = group * format_.group_size / 4; word < (group + 1) * format_.group_size / 4; ++word) {
        const uint32_t four = quants(word);
        for (unsigned byte = 0; byte < 4; ++byte) {
          const int quant = static_cast<int>(four >> 8 * byte & 0xFF) - static_cast<int>(format_.zero_point());
          *out++ = scale * static_cast<float>(quant) + offset;
        }
      }
    }
  }

 private:
  static constexpr uint32_t nibbles = 0x0F0F0F0F;
  static constexpr uint32_t sign_bits = 0x80808080;

  uint32_t high_mask() const { return ((1U << (format_.bits - 4)) - 1) * 0x01010101; }

  void pack_fields(const kit::IntegerBlock& block) const {
    for (size_t word = 0; word < format_.field_words(); ++word) {
      uint32_t packed = read<uint32_t>(block.group_scales + 4 * word);
      if (format_.has_offset) {
        packed = (block.group_offsets[7] >> 2 * word & 3U) << 30;
        for (size_t i = 0, index = 5 * word; i < 5; ++i, ++index) {
          packed |= static_cast<uint32_t>(index < 8 ? block.group_scales[index] : block.group_offsets[index - 8])
                    << 6 * i;
        }
      }
      fields_[word * stride_] = packed;
    }
  }

  float field(size_t index) const {
    if (format_.groups() == 1) return 1;
    if (!format_.has_offset) return static_cast<int8_t>(fields_[index / 4 * stride_] >> index % 4 * 8);
    if (index < 15) return fields_[index / 5 * stride_] >> index % 5 * 6 & 63;
    return fields_[0] >> 30 | fields_[stride_] >> 30 << 2 | fields_[2 * stride_] >> 30 << 4;
  }

  void pack_run(const uint8_t* quants, uint32_t* planes) const {
    const auto word = [quants](size_t index) { return read<uint32_t>(quants + 4 * index); };
    if (format_.bits == 8) {
      for (size_t i = 0; i < run_words; ++i) planes[i * plane_stride_] = word(i) ^ sign_bits;
      return;
    }
    for (size_t i = 0; i < 4; ++i)
      planes[i * plane_stride_] = (word(2 * i) & nibbles) | (word(2 * i + 1) & nibbles) << 4;
    const unsigned high_bits = format_.bits - 4;
    const uint32_t mask = high_mask();
    for (size_t plane = 0, next = 0; plane < high_bits; ++plane) {
      uint32_t high = 0;
      for (unsigned bit = 0; bit < 8; bit += high_bits) high |= (word(next++) >> 4 & mask) << bit;
      planes[(4 + plane) * plane_stride_] = high;
    }
  }

  /// Quants 4 * index to 4 * index + 3 of the block, unsigned.
  uint32_t quants(size_t index) const {
    const uint32_t* planes = planes_ + index / run_words * stride_;
    const size_t word = index % run_words;
    if (format_.bits == 8) return planes[word * plane_stride_] ^ sign_bits;
    const uint32_t low = planes[word / 2 * plane_stride_] >> word % 2 * 4 & nibbles;
    const size_t bit = word * (format_.bits - 4);
    return format_.bits == 4 ? low : low | (planes[(4 + bit / 8) * plane_stride_] >> bit % 8 & high_mask()) << 4;
  }

  IntegerFormat format_;
  size_t stride_;  ///< from one of the row's fields or runs to the next
  size_t plane_stride_;
  uint16_t* scales_;
  uint32_t* fields_;
  uint32_t* planes_;
};

std::byte* column_at(const Strip& strip, size_t column) {
  return strip.first + column % float_streams * strip.stream_stride + column / float_streams * strip.column_stride;
}

template <size_t Bytes>
void scatter(const std::byte* stored, size_t columns, Strip strip, size_t position) {
  for (size_t i = 0; i < columns; ++i) std::memcpy(column_at(strip, i) + position * Bytes, stored + i * Bytes, Bytes);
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
      kernels_(is_integer() ? &kernels.integers[integer_format_ - integer_formats]
                            : &kernels.floats[static_cast<size_t>(float_format_)]),
      strip_rows_(kernels.strip_rows),
      rows_(constant.rows()),
      width_(constant.width()),
      row_bytes_(bytes_of(width_)),
      padded_width_(round_up(width_, float_streams)),
      streams_(is_integer() ? integer_format_->bits : float_streams),
      stream_stride_(round_up(stream_bytes(round_up(rows_, strip_rows_) * padded_width_), cache_line_bytes) +
                     stream_gap) {}

size_t PackedMatrix::stream_bytes(size_t weights) const {
  return is_integer() ? weights / 8 : weights / float_streams * encoding_->block_bytes;
}

size_t PackedMatrix::header_bytes(size_t weights) const {
  return is_integer() ? weights / integer_format_->block_size * integer_format_->header_bytes() : 0;
}

size_t PackedMatrix::bytes() const {
  return streams_ * stream_stride_ + round_up(header_bytes(round_up(rows_, strip_rows_) * width_), cache_line_bytes);
}

Strip PackedMatrix::strip_at(size_t row, size_t column) const {
  const size_t band = row / band_rows * band_rows;
  const size_t strip_mask = ~(strip_rows_ - 1);
  const size_t rows_in_band = std::min(band_rows, (rows_ - band + strip_rows_ - 1) & strip_mask);
  const size_t weights_before = band * padded_width_ + rows_in_band * column +
                                ((row - band) & strip_mask) * std::min(kernels_->slab, padded_width_ - column);
  return {data_ + stream_bytes(weights_before), stream_stride_, strip_rows_ * encoding_->block_bytes,
          data_ + streams_ * stream_stride_ + header_bytes(weights_before)};
}

void PackedMatrix::pack(Range rows, const std::byte* stored) const {
  for (size_t row = rows.begin; row < rows.end; row += strip_rows_) {
    for (size_t column = 0; column < width_; column += kernels_->slab) {
      pack_strip(stored + (row - rows.begin) * row_bytes_ + bytes_of(column), std::min(strip_rows_, rows.end - row),
                 std::min(kernels_->slab, width_ - column), strip_at(row, column));
    }
  }
}

void PackedMatrix::pack_strip(const std::byte* stored, size_t rows, size_t columns, const Strip& strip) const {
  const size_t blocks = columns / encoding_->block_size;
  for (size_t row = 0; row < rows; ++row, stored += row_bytes_) {
    if (!is_integer()) {
      const size_t position = float_position(float_format_, row, strip_rows_);
      (float_format_ == FloatFormat::f32 ? scatter<4> : scatter<2>)(stored, columns, strip, position);
      continue;
    }
    kit::IntegerBlock unpacked;
    for (size_t block = 0; block < blocks; ++block) {
      encoding_->unpack(stored + block * encoding_->block_bytes, unpacked);
      BlockRow(*integer_format_, strip, strip_rows_, block, row).pack(unpacked);
    }
  }
}

void PackedMatrix::decode(size_t row, Range columns, float* out) const {
  const size_t position = float_position(float_format_, row % strip_rows_, strip_rows_);
  for (size_t first = columns.begin; first < columns.end; first += kernels_->slab) {
    const Strip strip = strip_at(row, first);
    const size_t blocks = divide_up(std::min(kernels_->slab, columns.end - first), encoding_->block_size);
    for (size_t block = 0; block < blocks; ++block, out += encoding_->block_size) {
      if (is_integer()) {
        BlockRow(*integer_format_, strip, strip_rows_, block, position).decode(out);
      } else {
        encoding_->decode(column_at(strip, block) + position * encoding_->block_bytes, 1, out);
      }
    }
  }
}

}  // namespace engine::cpu
