#include "packed_block.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace engine::cpu {
namespace {

constexpr uint32_t sign_bits = 0x80808080;

constexpr uint32_t byte_masks(unsigned width) { return ((1U << width) - 1) * 0x01010101; }

using RunWords = std::array<uint32_t, run_words>;

/// Writes `Width` bits of each quant of a run, from bit `from` on, to `Width` planes.
template <unsigned Width>
void pack_part(const RunWords& words, unsigned from, uint32_t* planes, size_t stride) {
#pragma GCC unroll 4
  for (size_t plane = 0; plane < Width; ++plane) {
    uint32_t packed = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8 / Width; ++i)
      packed |= (words[plane * 8 / Width + i] >> from & byte_masks(Width)) << i * Width;
    planes[plane * stride] = packed;
  }
}

Levels levels_of(const kit::Encoding& encoding) {
  if (encoding.levels == nullptr) return Levels::own;
  const auto is_small = [](int8_t level) { return level >= -16 && level < 16; };
  return std::all_of(encoding.levels, encoding.levels + 16, is_small) ? Levels::small : Levels::large;
}

}  // namespace

size_t index_of(const IntegerFormat& format) { return &format - integer_formats; }

const IntegerFormat* find_integer_format(const kit::Encoding& encoding) {
  if (encoding.unpack == nullptr) return nullptr;
  // Read as stored, iq3_s would take a gather for every four weights, which costs more than its smaller size saves.
  const bool may_grow = encoding.name == "iq3_s";
  for (const IntegerFormat& format : integer_formats) {
    if (format.bits == encoding.bits && format.block_size == encoding.block_size &&
        format.group_size == encoding.group_size && format.has_offset == encoding.has_offset &&
        format.zero_point() == encoding.zero_point && format.levels == levels_of(encoding) &&
        format.exponent_scale == encoding.exponent_scale &&
        (may_grow || format.block_bytes() == encoding.block_bytes) &&
        (encoding.unit == 1 || (format.levels != Levels::own && format.groups() > 1))) {
      return &format;
    }
  }
  return nullptr;
}

PackedBlock::PackedBlock(const IntegerFormat& format, const Strip& strip, size_t strip_rows, size_t block, size_t row)
    : format_(format),
      strip_(strip),
      strip_rows_(strip_rows),
      row_(row),
      header_(strip.headers + block * format.header_bytes() * strip_rows),
      planes_(reinterpret_cast<uint32_t*>(strip.first) + block * format.block_size / run_size * strip_rows + row),
      plane_stride_(strip.stream_stride / 4) {}

void PackedBlock::pack(const kit::IntegerBlock& block) const {
  if (format_.exponent_scale) {
    header<uint8_t>(0) = block.scale;
  } else {
    header<uint16_t>(format_.scale_at()) = block.scale;
  }
  if (format_.has_offset) header<uint16_t>(format_.scale_at() + 2) = block.offset;
  if (format_.fields() != 0) pack_fields(block);

  const unsigned bits = format_.bits;
  const unsigned low = format_.low_bits();
  const size_t stride = plane_stride_;
  for (size_t run = 0; run < format_.block_size / run_size; ++run) {
    RunWords words;
    std::memcpy(words.data(), block.quants + run * run_size, run_size);
    uint32_t* planes = planes_ + run * strip_rows_;
    if (bits == 8) {
      for (size_t i = 0; i < run_words; ++i) planes[i * stride] = words[i] ^ sign_bits;
      continue;
    }
    low == 2 ? pack_part<2>(words, 0, planes, stride) : pack_part<4>(words, 0, planes, stride);
    if (bits - low == 1) pack_part<1>(words, low, planes + low * stride, stride);
    if (bits - low == 2) pack_part<2>(words, low, planes + low * stride, stride);
  }
}

void PackedBlock::pack_fields(const kit::IntegerBlock& block) const {
  const size_t groups = format_.groups();
  const size_t fields = format_.fields();
  const unsigned width = format_.field_bits;
  uint64_t pending = 0;
  unsigned pending_bits = 0;
  size_t at = 0;
  for (size_t index = 0; index < fields; ++index) {
    const uint64_t value =
        index < groups ? static_cast<uint8_t>(block.group_scales[index]) : block.group_offsets[index - groups];
    pending |= (value & ((1U << width) - 1)) << pending_bits;
    pending_bits += width;
    if (pending_bits < 32) continue;
    header<uint32_t>(at) = pending;
    at += 4;
    pending >>= 32;
    pending_bits -= 32;
  }
  if (pending_bits != 0) header<uint16_t>(at) = pending;
}

float PackedBlock::field(size_t index) const {
  if (format_.fields() == 0) return 1;
  const auto word = [&](size_t number) -> uint64_t {
    return number < format_.field_words() ? header<uint32_t>(4 * number) : header<uint16_t>(4 * number);
  };
  const unsigned width = format_.field_bits;
  const size_t first = index * width;
  const uint64_t both = word(first / 32) | word((first + width - 1) / 32) << 32;
  const auto value = static_cast<int>(both >> first % 32 & ((1U << width) - 1));
  return static_cast<float>(format_.has_offset || value >> (width - 1) == 0 ? value : value - (1 << width));
}

float PackedBlock::scale() const {
  if (format_.exponent_scale) return std::ldexp(1.0F, header<uint8_t>(0) - 128);
  return strip_.unit * kit::from_f16(header<uint16_t>(format_.scale_at()));
}

uint32_t PackedBlock::quants(size_t index) const {
  const uint32_t* planes = planes_ + index / run_words * strip_rows_;
  const size_t word = index % run_words;
  if (format_.bits == 8) return planes[word * plane_stride_] ^ sign_bits;
  const auto part = [&](size_t first_plane, unsigned width) {
    return planes[(first_plane + word * width / 8) * plane_stride_] >> word * width % 8 & byte_masks(width);
  };
  const unsigned low = format_.low_bits();
  return format_.bits == low ? part(0, low) : part(0, low) | part(low, format_.bits - low) << low;
}

void PackedBlock::decode(float* out) const {
  const size_t groups = format_.groups();
  const auto zero_point = static_cast<int>(format_.zero_point());
  const float block_offset = format_.has_offset ? kit::from_f16(header<uint16_t>(format_.scale_at() + 2)) : 0;
  for (size_t group = 0; group < groups; ++group) {
    const float group_scale = scale() * field(group);
    const float offset = format_.has_offset ? block_offset * field(groups + group) : 0;
    for (size_t word = group * format_.group_size / 4; word < (group + 1) * format_.group_size / 4; ++word) {
      const uint32_t four = quants(word);
      for (unsigned byte = 0; byte < 4; ++byte) {
        const auto quant = static_cast<int>(four >> 8 * byte & 0xFF);
        *out++ =
            group_scale * static_cast<float>(strip_.levels != nullptr ? strip_.levels[quant] : quant - zero_point) +
            offset;
      }
    }
  }
}

}  // namespace engine::cpu
