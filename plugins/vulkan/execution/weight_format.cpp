#include "plugins/vulkan/execution/weight_format.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "plugins/vulkan/driver/target.hpp"

namespace engine::vulkan {
namespace {

struct Entry {
  std::string_view encoding;
  uint32_t bits;
  Scaling scaling;
};

constexpr Entry entries[] = {{"f32", 32, Scaling::unscaled},         {"f16", 16, Scaling::unscaled},
                             {"bf16", 16, Scaling::brain_float},     {"q4_0", 4, Scaling::scaled},
                             {"q4_1", 4, Scaling::shifted},          {"q5_0", 5, Scaling::scaled},
                             {"q5_1", 5, Scaling::shifted},          {"q8_0", 8, Scaling::scaled},
                             {"q2_k", 2, Scaling::halves_shifted},   {"q3_k", 3, Scaling::halves_narrow},
                             {"q4_k", 4, Scaling::block_shifted},    {"q5_k", 5, Scaling::block_shifted},
                             {"q6_k", 6, Scaling::halves_scaled},    {"iq4_nl", 4, Scaling::scaled},
                             {"iq4_xs", 4, Scaling::block_scaled},   {"iq3_s", 3, Scaling::codebook},
                             {"mxfp4", 4, Scaling::exponent},        {"iq2_wide", 4, Scaling::halves_scaled},
                             {"iq3_wide", 4, Scaling::halves_scaled}};

constexpr size_t quad_bytes = 16;
constexpr std::array<uint32_t, 11> scale_bytes{0, 0, 16, 32, 8, 16, 8, 18, 20, 14, 14};  // of 8 slots, for each Scaling

// Unpacking gives the digits of a point of iq3_s, as the low three bits of four quants. This finds its number again.
uint32_t point_of(uint32_t quants) {
  static const std::array<uint16_t, 4096> points = [] {
    std::array<uint16_t, 4096> inverse{};
    for (size_t i = 0; i < kit::iq3_s_codebook().size(); ++i) inverse[kit::iq3_s_codebook()[i]] = i;
    return inverse;
  }();
  return points[(quants & 7) | (quants >> 5 & 070) | (quants >> 10 & 0700) | (quants >> 15 & 07000)];
}

void write_codebook(std::byte* target) {
  for (const uint32_t digits : kit::iq3_s_codebook()) {
    for (size_t i = 0; i < 4; ++i) *target++ = static_cast<std::byte>(2 * (digits >> 3 * i & 7) + 1);
  }
}

// Writes one row of one tile.
class RowWriter {
 public:
  RowWriter(const Format& format, std::byte* tile, size_t groups, size_t row)
      : format_(format), tile_(tile), slots_(tile_rows * groups), row_(row) {}

  void write_floats(const std::byte* source, size_t bytes) const {
    const size_t planes = format_.bits / 4;
    for (size_t quad = 0; quad * quad_bytes < bytes; ++quad) {
      std::memcpy(tile_ + quad_bytes * (quad % planes * slots_ + slot(quad / planes)), source + quad * quad_bytes,
                  std::min(quad_bytes, bytes - quad * quad_bytes));
    }
  }

  void write_block(const kit::IntegerBlock& block, size_t index, size_t groups) const {
    for (size_t group = 0; group < groups; ++group) {
      Words words{};
      std::memcpy(words.data(), block.quants + group_columns * group, group_columns);
      const size_t place = slot(index * groups + group);
      if (format_.scaling == Scaling::codebook) {
        write_points(words, block.group_scales[group], place);
      } else {
        write_quants(words, place);
      }
      write_half_scales(block, group, place);
    }
    write_scales(block, slot(index));
  }

 private:
  using Words = std::array<uint32_t, 8>;
  using Quad = std::array<uint32_t, 4>;

  size_t slot(size_t group) const { return tile_rows * group + row_; }
  size_t plane_after(uint32_t bits) const { return 4 * slots_ * bits; }
  size_t scale_plane() const { return plane_after(format_.bits); }

  template <typename Item>
  void put(size_t plane, size_t index, const Item& item) const {
    std::memcpy(tile_ + plane + index * sizeof(Item), &item, sizeof(Item));
  }

  void put_twelve_bits(size_t place, uint32_t field) const {
    put(scale_plane(), place, static_cast<uint8_t>(field));
    tile_[scale_plane() + slots_ + place / 2] |= static_cast<std::byte>(field >> 8 << 4 * (place % 2));
  }

  // One bit of each quant.
  static uint32_t singles_of(const Words& words, uint32_t bit) {
    uint32_t singles = 0;
    for (size_t i = 0; i < 8; ++i) singles |= (words[i] >> bit & 0x01010101U) << i;
    return singles;
  }

  void write_quants(const Words& words, size_t place) const {
    const uint32_t bits = format_.bits;
    for (uint32_t plane = 0; plane < bits / 4; ++plane) {
      Quad quad{};
      for (size_t i = 0; i < 4; ++i) {
        quad[i] = bits == 8 ? words[4 * plane + i] ^ 0x80808080U
                            : (words[2 * i] & 0x0F0F0F0FU) | (words[2 * i + 1] & 0x0F0F0F0FU) << 4;
      }
      put(plane_after(4 * plane), place, quad);
    }
    if ((bits & 2) != 0) {
      std::array<uint32_t, 2> pairs{};
      for (size_t i = 0; i < 8; ++i) pairs[i / 4] |= (words[i] >> (bits & 4) & 0x03030303U) << 2 * (i % 4);
      put(plane_after(bits & 4), place, pairs);
    }
    if ((bits & 1) != 0) put(plane_after(bits - 1), place, singles_of(words, bits - 1));
  }

  void write_points(const Words& words, int odd_scale, size_t place) const {
    std::array<uint8_t, 8> low_bytes{};
    uint32_t field = odd_scale / 2 << 8;
    for (size_t i = 0; i < 8; ++i) {
      const uint32_t point = point_of(words[i]);
      low_bytes[i] = point;
      field |= point >> 8 << i;
    }
    put(0, place, low_bytes);
    put(plane_after(2), place, singles_of(words, 3));
    put_twelve_bits(place, field);
  }

  void write_half_scales(const kit::IntegerBlock& block, size_t group, size_t place) const {
    const int8_t* scales = block.group_scales + 2 * group;
    const uint8_t* offsets = block.group_offsets + 2 * group;
    if (format_.scaling == Scaling::halves_scaled) put(scale_plane(), place, std::array{scales[0], scales[1]});
    if (format_.scaling == Scaling::halves_narrow) put_twelve_bits(place, (scales[0] + 32) | (scales[1] + 32) << 6);
    if (format_.scaling == Scaling::halves_shifted) {
      put<uint16_t>(scale_plane(), place, scales[0] | offsets[0] << 4 | scales[1] << 8 | offsets[1] << 12);
    }
  }

  void write_scales(const kit::IntegerBlock& block, size_t place) const {
    const uint32_t both = block.scale | uint32_t{block.offset} << 16;
    switch (format_.scaling) {
      case Scaling::scaled:
        return put(scale_plane(), place, block.scale);
      case Scaling::shifted:
        return put(scale_plane(), place, both);
      case Scaling::exponent:
        return put<uint8_t>(scale_plane(), place, block.scale);
      case Scaling::block_shifted: {
        Quad quad{both};
        for (size_t group = 0; group < 8; ++group) {
          const uint32_t offset = block.group_offsets[group];
          quad[1 + group / 4] |= (static_cast<uint8_t>(block.group_scales[group]) | (offset & 3) << 6)
                                 << 8 * (group % 4);
          quad[3] |= offset >> 2 << 4 * group;
        }
        return put(scale_plane(), place, quad);
      }
      case Scaling::block_scaled: {
        std::array<uint32_t, 2> pair{block.scale};
        for (size_t group = 0; group < 8; ++group) {
          const uint32_t factor = block.group_scales[group] + 32;
          pair[0] |= factor >> 4 << (16 + 2 * group);
          pair[1] |= (factor & 15) << 4 * group;
        }
        return put(scale_plane(), place, pair);
      }
      case Scaling::halves_scaled:
        return put(scale_plane() + 2 * slots_, place, block.scale);
      case Scaling::halves_shifted:
        return put(scale_plane() + 2 * slots_, place, both);
      default:
        return put(scale_plane() + slots_ + slots_ / 2, place, block.scale);
    }
  }

  const Format& format_;
  std::byte* tile_;
  size_t slots_;
  size_t row_;
};

}  // namespace

uint64_t Format::tile_bytes(uint64_t columns) const {
  const uint64_t groups = divide_up(columns, group_columns);
  return round_up(groups * (tile_rows * 4 * bits + scale_bytes.at(static_cast<size_t>(scaling))), quad_bytes);
}

uint64_t Format::bytes(uint64_t rows, uint64_t columns) const {
  return (scaling == Scaling::codebook && rows > 0 ? codebook_bytes : 0) +
         divide_up(rows, tile_rows) * tile_bytes(columns);
}

std::optional<Format> find_format(std::string_view name) {
  const Entry* entry = std::ranges::find(entries, name, &Entry::encoding);
  if (entry == std::end(entries)) return std::nullopt;
  const kit::Encoding& encoding = *kit::find_encoding(name);
  Format format{entry->bits, entry->scaling, {}, encoding.unit};
  if (encoding.levels != nullptr && entry->bits == 4) std::copy_n(encoding.levels, 16, format.levels.begin());
  return format;
}

void repack(const kit::Constant& constant, const kit::RowRange& range, const std::byte* rows, std::byte* target) {
  const kit::Encoding& encoding = *kit::find_encoding(constant.encoding);
  const Format format = find_format(constant.encoding).value();
  const size_t columns = constant.width();
  const size_t row_bytes = encoding.row_bytes(columns);
  if (format.scaling == Scaling::codebook && range.first == 0) {
    write_codebook(target);
    target += codebook_bytes;
  }
  kit::IntegerBlock block;
  for (size_t row = 0; row < range.count; ++row, rows += row_bytes) {
    const RowWriter writer(format, target + row / tile_rows * format.tile_bytes(columns),
                           divide_up(columns, group_columns), row % tile_rows);
    if (!format.quantised()) {
      writer.write_floats(rows, row_bytes);
      continue;
    }
    for (size_t index = 0; index < columns / encoding.block_size; ++index) {
      encoding.unpack(rows + index * encoding.block_bytes, block);
      writer.write_block(block, index, encoding.block_size / group_columns);
    }
  }
}

}  // namespace engine::vulkan
