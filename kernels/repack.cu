// Turns GGUF blocks of FORMAT into the tiles of weights.cuh, one warp a tile. Runs once, behind the upload.
#include "weights.cuh"

constexpr Format format = Format::FORMAT;
using Target = Tile<format>;

// One row as the file has it. Blocks are only 2-byte aligned.
struct SourceRow {
  static constexpr bool large_blocks = Target::scales == Scales::six_bit || Target::scales == Scales::eight_bit;
  static constexpr int block_size = large_blocks ? 256 : 32;
  static constexpr int block_bytes = Target::bytes / tile_rows * block_size / tile_columns;

  const u8* data;

  INLINE const u8* block(int column) const { return data + column / block_size * block_bytes; }
  INLINE u16 half_at(int column, int offset) const { return *reinterpret_cast<const u16*>(block(column) + offset); }

  INLINE u32 quant(int column) const {
    const u8* b = block(column);
    const int i = column % block_size;
    if constexpr (format == Format::q8_0) {
      return b[2 + i] ^ 0x80;
    } else if constexpr (format == Format::q6_k) {
      const int side = i / 128, quarter = i / 32 % 4;
      return (b[side * 64 + i % 64] >> quarter / 2 * 4 & 15) | (b[128 + side * 32 + i % 32] >> quarter * 2 & 3) << 4;
    } else if constexpr (large_blocks) {
      const u32 low = b[block_bytes - 128 + i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
      return Target::high_bits == 0 ? low : low | (b[16 + i % 32] >> i / 32 & 1) << 4;
    } else {
      const u32 low = b[block_bytes - 16 + i % 16] >> i / 16 * 4 & 15;
      return Target::high_bits == 0 ? low : low | (b[block_bytes - 20 + i / 8] >> i % 8 & 1) << 4;
    }
  }

  // The 6-bit scale of a group, and above it the 6-bit offset.
  INLINE u32 six_bit_fields(int column) const {
    const u8* s = block(column) + 4;
    const int g = column % block_size / 32;
    if (g < 4) return (s[g] & 63) | (s[g + 4] & 63) << 6;
    return (s[g + 4] & 15) | s[g - 4] >> 6 << 4 | (s[g + 4] >> 4 | s[g] >> 6 << 4) << 6;
  }
};

INLINE void place_octet(u32 (&words)[Target::quant_words], int half, int octet, SourceRow row, int column) {
  UNROLL for (int i = 0; i < 8; ++i) {
    const u32 quant = row.quant(column + i);
    if constexpr (Target::bits == 8) {
      words[Target::low_word(half, octet) + i / 4] |= quant << i % 4 * 8;
    } else {
      words[Target::low_word(half, octet)] |= (quant & 15) << (i / 2 * 4 + i % 2 * 16);
      if constexpr (Target::high_bits > 0) {
        words[Target::high_word(half, octet)] |=
            quant >> 4 << (Target::high_shift(half, octet, i / 4) + i / 2 % 2 * 4 + i % 2 * 16);
      }
    }
  }
}

// The tile starts as zeros, so only what the row has is written.
INLINE void place_scales(u8* plane, int lane, int half, SourceRow row, int column, int columns) {
  auto* halves = reinterpret_cast<u16*>(plane);
  if constexpr (Target::scales == Scales::six_bit) {
    const u32 fields = row.six_bit_fields(column) | row.six_bit_fields(column + 32) << 12;
    halves[lane * 2 + half] = fields;
    plane[128 + lane * 2 + half] = fields >> 16;
    if (lane % 4 < 2) halves[96 + lane / 4 * 4 + half * 2 + lane % 4] = row.half_at(column, lane % 4 * 2);
  } else if constexpr (Target::scales == Scales::eight_bit) {
    for (int group = 0; group < 4; ++group) {
      plane[lane * 8 + half * 4 + group] = row.block(column)[192 + lane % 4 * 4 + group];
    }
    if (lane % 4 == 0) halves[128 + lane / 4 * 2 + half] = row.half_at(column, 208);
  } else {
    constexpr int count = Target::scales == Scales::half ? 1 : 2;
    for (int group = 0; group < 2 && column + group * 32 < columns; ++group) {
      for (int i = 0; i < count; ++i) {
        halves[(lane * 4 + half * 2 + group) * count + i] = row.half_at(column + group * 32, i * 2);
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
    place_scales(tile + Target::quant_bytes, lane, half, row, column, p.target.columns);
  }
  UNROLL for (int i = 0; i < Target::quant_words; i += 4) {
    *reinterpret_cast<uint4*>(tile + Target::word_offset(lane, i)) = {words[i], words[i + 1], words[i + 2],
                                                                      words[i + 3]};
  }
  __syncwarp();

  // An offset counts as a scale 256 times smaller, so that the gain cannot make it overflow either.
  float largest = 0;
  for (int i = 0; i < 2 * Target::groups; ++i) {
    const float2 scale = Target{tile, lane}.scale(i % 2, i / 2, 1);
    largest = fmaxf(largest, fmaxf(fabsf(scale.x), fabsf(scale.y) / 256));
  }
  largest = warp_reduce(largest, Largest{});
  if (lane == 0) atomicMax(p.largest_scale, __float_as_uint(largest));
}
