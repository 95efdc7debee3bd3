// Turns GGUF blocks of FORMAT into the tiles of weights.cuh, one warp a tile. Runs once, behind the upload.
#include "weights.cuh"

constexpr Format format = Format::FORMAT;
using Target = Tile<format>;

// One row as the file has it. Blocks are not aligned.
struct SourceRow {
  static constexpr bool large_blocks = Target::scales >= Scales::four_bit;
  static constexpr int block_size = large_blocks ? 256 : 32;
  static constexpr int block_bytes = Target::bytes / tile_rows * block_size / tile_columns;

  const u8* data;

  INLINE const u8* block(int column) const { return data + column / block_size * block_bytes; }
  INLINE u32 half_at(int column, int offset) const { return block(column)[offset] | block(column)[offset + 1] << 8; }

  INLINE u32 quant(int column) const {
    const u8* b = block(column);
    const int i = column % block_size;
    if constexpr (format == Format::q8_0) {
      return b[2 + i] ^ 0x80;
    } else if constexpr (format == Format::q6_k) {
      const int side = i / 128, quarter = i / 32 % 4;
      return (b[side * 64 + i % 64] >> quarter / 2 * 4 & 15) | (b[128 + side * 32 + i % 32] >> quarter * 2 & 3) << 4;
    } else if constexpr (format == Format::q2_k || format == Format::q3_k) {
      const u32 low = b[(format == Format::q2_k ? 16 : 32) + i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3;
      return format == Format::q2_k ? low : low | (b[i % 32] >> i / 32 & 1) << 2;
    } else if constexpr (format == Format::q4_k || format == Format::q5_k) {
      const u32 low = b[block_bytes - 128 + i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
      return format == Format::q4_k ? low : low | (b[16 + i % 32] >> i / 32 & 1) << 4;
    } else {
      const u32 low = b[block_bytes - block_size / 2 + i / 32 * 16 + i % 16] >> i / 16 % 2 * 4 & 15;
      return Target::high_bits == 0 ? low : low | (b[block_bytes - 20 + i / 8] >> i % 8 & 1) << 4;
    }
  }

  // The bits of a large block that scale the group at a column; an offset lies above its scale.
  INLINE u32 group_fields(int column) const {
    const u8* b = block(column);
    const int g = column % block_size / (8 * Target::group_octets);
    if constexpr (format == Format::q2_k) {
      return b[g];
    } else if constexpr (format == Format::q3_k) {
      return (b[96 + g % 8] >> g / 8 * 4 & 15) | (b[104 + g % 4] >> g / 4 * 2 & 3) << 4;
    } else if constexpr (format == Format::iq4_xs) {
      return (b[4 + g / 2] >> g % 2 * 4 & 15) | (half_at(column, 2) >> g * 2 & 3) << 4;
    } else if constexpr (format == Format::iq3_s) {
      return b[106 + g / 2] >> g % 2 * 4 & 15;
    } else if constexpr (Target::scales == Scales::eight_bit) {
      return b[(format == Format::q6_k ? 192 : 2) + g];
    } else {
      if (g < 4) return (b[g + 4] & 63) | (b[g + 8] & 63) << 6;
      return (b[g + 8] & 15) | b[g] >> 6 << 4 | (b[g + 8] >> 4 | b[g + 4] >> 6 << 4) << 6;
    }
  }

  // A large block's f16 scale, or with `index` 1 its offset.
  INLINE u16 block_scale(int column, int index) const {
    constexpr int offset = format == Format::q2_k   ? 80
                           : format == Format::q3_k ? 108
                           : format == Format::q6_k ? 208
                                                    : 0;
    return half_at(column, offset + 2 * index);
  }
};

INLINE void place_octet(u32 (&words)[Target::quant_words], int half, int octet, SourceRow row, int column) {
  if constexpr (Target::levels == Levels::codebook) {
    const int index = column % tile_columns / 8;
    const u32 signs = row.block(column)[74 + index];
    words[octet] |= row.half_at(column, 2 + 2 * index) << half * 16;
    UNROLL for (int i = 0; i < 8; ++i) {
      words[Target::sign_word(half, octet)] |= (signs >> i & 1) << (i % 4 * 8 + octet % 4 * 2 + i / 4);
    }
  } else {
    UNROLL for (int i = 0; i < 8; ++i) {
      const u32 quant = row.quant(column + i);
      if constexpr (!Target::in_nibbles) {
        words[Target::low_word(half, octet) + i * Target::bits / 32] |= quant << i * Target::bits % 32;
      } else {
        const int within = i / 2 % 2 * 4 + i % 2 * 16;
        words[Target::low_word(half, octet)] |= quant % (1 << Target::low_bits)
                                                << (Target::low_shift(half, i / 4) + within);
        if constexpr (Target::high_bits > 0) {
          words[Target::high_word(half, octet)] |= quant >> Target::low_bits
                                                                << (Target::high_shift(half, octet, i / 4) + within);
        }
      }
    }
  }
}

INLINE void place_two_level_scales(u8* tile, int lane, int half, SourceRow row, int column) {
  constexpr Scales scales = Target::scales;
  constexpr bool has_offset = scales == Scales::four_bit || scales == Scales::six_bit;
  constexpr int field_bits = scales == Scales::four_bit || scales == Scales::eight_bit ? 8
                             : scales == Scales::six_bit                               ? 12
                             : scales == Scales::odd_four_bit                          ? 4
                                                                                       : 6;
  u32 fields = 0;
  for (int group = 0; group < Target::groups; ++group) {
    fields |= row.group_fields(column + group * 8 * Target::group_octets) << group * field_bits;
  }

  u8* plane = tile + Target::quant_bytes;
  const int place = lane * 2 + half;
  if constexpr (field_bits == 8) {
    reinterpret_cast<u32*>(plane)[place] = fields;
  } else if constexpr (scales == Scales::odd_four_bit) {
    reinterpret_cast<u16*>(plane)[place] = row.half_at(column, 66 + lane % 4 * 2);
    plane[128 + place] = fields;
  } else if constexpr (scales == Scales::signed_six_bit) {
    plane[place] = fields;
    plane[64 + lane] |= fields >> 8 << half * 4;
  } else {
    reinterpret_cast<u16*>(plane)[place] = fields;
    plane[128 + place] = fields >> 16;
  }

  constexpr int count = has_offset ? 2 : 1;
  u16* block_scales = reinterpret_cast<u16*>(tile + Target::bytes) - tile_rows * count;
  if (lane % 4 < count) block_scales[(lane / 4 * 2 + half) * count + lane % 4] = row.block_scale(column, lane % 4);
}

// The tile starts as zeros, so only what the row has is written.
INLINE void place_scales(u8* tile, int lane, int half, SourceRow row, int column, int columns) {
  if constexpr (SourceRow::large_blocks) {
    place_two_level_scales(tile, lane, half, row, column);
  } else {
    constexpr int count = Target::scales == Scales::exponent ? 1 : Target::scales == Scales::half ? 2 : 4;
    for (int group = 0; group < 2 && column + group * 32 < columns; ++group) {
      for (int i = 0; i < count; ++i) {
        tile[Target::quant_bytes + (lane * 4 + half * 2 + group) * count + i] = row.block(column + group * 32)[i];
      }
    }
  }
}

KERNEL(warp_size) repack(const RepackParameters p) {
  const int lane = threadIdx.x, chunk = blockIdx.x % p.target.chunks, band = blockIdx.x / p.target.chunks;
  const int column = chunk * tile_columns + lane % 4 * 64;
  u8* tile = p.target.data + (u64(p.first_row / tile_rows + band) * p.target.chunks + chunk) * Target::bytes;

  u32 words[Target::quant_words] = {};
  UNROLL for (int half = 0; half < 2; ++half) {
    const int index = band * tile_rows + half * 8 + lane / 4;
    if (index >= p.rows) continue;
    const SourceRow row{p.source + u64(index) * p.row_bytes};
    UNROLL for (int octet = 0; octet < 8; ++octet) {
      if (column + octet * 8 < p.target.columns) place_octet(words, half, octet, row, column + octet * 8);
    }
    place_scales(tile, lane, half, row, column, p.target.columns);
  }
  UNROLL for (int i = 0; i < Target::quant_words; i += 4) {
    *reinterpret_cast<uint4*>(tile + Target::word_offset(lane, i)) = {words[i], words[i + 1], words[i + 2],
                                                                      words[i + 3]};
  }
  __syncwarp();

  // An offset counts as a scale 256 times smaller, so that the gain cannot make it overflow either.
  float largest = 0;
  for (int i = 0; i < 2 * Target::groups; ++i) {
    const float2 scale = Target{tile, nullptr, lane}.scale(i % 2, i / 2, 1);
    largest = fmaxf(largest, fmaxf(fabsf(scale.x), fabsf(scale.y) / 256));
  }
  largest = warp_reduce(largest, Largest{});
  if (lane == 0) atomicMax(p.largest_scale, __float_as_uint(largest));
}
