// How weights lie in device memory, and how to read them.
//
// Floats are row-major, so that cuBLAS reads them in place. Quantised weights are repacked without loss into tiles of
// 16 rows by 256 columns, as large as the blocks that they came from. Rows are padded to a multiple of 32, and columns
// to whole tiles, with zeros.
//
// A tile is laid out for one warp and the tensor cores' fragments. Lane 4g + t owns rows g ("half" 0) and g + 8 ("half"
// 1), and in each the columns 64t to 64t + 63: eight octets, and whole groups of one scale. A tile is planes of 16
// bytes a lane: the low two, four or eight bits of each quant, then the high bits, then the scales. IQ3_S has the low
// bytes of its points and then its signs instead, and their ninth bits with the scales.
#pragma once

#include "primitives.cuh"

// Four of a table's 16 values, each plus the zero point, as the bytes of a word.
constexpr u32 level_word(Layout layout, int word) {
  const int tables[][16] = {{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                            {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                            {8, 25, 43, 0, 1, 7, 9, 0, -8, -25, -43, 0, -1, -7, -9, 0},
                            {8, 24, 40, 56, 72, 88, 104, 124, -8, -24, -40, -56, -72, -88, -104, -124}};
  const int* table = tables[static_cast<int>(layout.levels) - static_cast<int>(Levels::iq4)];
  u32 bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= u32(table[word * 4 + i] + layout.zero_point) << 8 * i;
  return bytes;
}

// A weight is unit * count * quant + offset. The unit is its block's, and the count a small whole number.
struct NestedScale {
  float unit, count, offset;
};

template <Format format>
struct Tile {
  static constexpr Layout layout = layout_of(format);
  static constexpr int bits = layout.bits;
  static constexpr int low_bits = bits == 8 ? 8 : bits < 4 ? 2 : 4;
  static constexpr int high_bits = bits - low_bits;
  static constexpr int quant_words = 4 * bits;
  static constexpr int quant_bytes = layout.quant_bytes();
  static constexpr int bytes = layout.tile_bytes();
  static constexpr int zero_point = layout.zero_point;
  static constexpr Scales scales = layout.scales;
  static constexpr Levels levels = layout.levels;
  static constexpr bool nested = scales == Scales::four_bit || scales == Scales::six_bit;
  static constexpr int group_octets =
      scales == Scales::four_bit || scales == Scales::dense_six_bit || scales == Scales::eight_bit ? 2 : 4;
  static constexpr int groups = 8 / group_octets;

  // Pairs 1 and 3 of an octet of such quants stay where they lie in their word, and so come out 16 times too large.
  static constexpr bool in_nibbles = levels == Levels::linear && bits < 8;
  static constexpr int odd_pair_factor = in_nibbles ? 16 : 1;

  // Where an octet's bits are among its lane's words. Quad 0 is its pairs 0 and 1, and quad 1 the others.
  static INLINE int low_word(int half, int octet) { return (octet * 2 + half) * low_bits / 4; }
  static INLINE int low_shift(int half, int quad) { return half * low_bits % 4 + quad * 8; }
  static INLINE int high_word(int half, int octet) { return 4 * low_bits + (octet * 2 + half) * high_bits / 4; }
  static INLINE int high_shift(int half, int octet, int quad) { return (octet * 2 + half) * high_bits % 4 + quad * 8; }
  static INLINE int sign_word(int half, int octet) { return 8 + half * 2 + octet / 4; }
  static INLINE int word_offset(int lane, int word) { return (word / 4 * warp_size + lane) * 16 + word % 4 * 4; }

  const u8* data;
  const u32* codebook;
  int lane;

  template <typename T>
  INLINE T read(int offset) const {
    return *reinterpret_cast<const T*>(static_cast<const u8*>(__builtin_assume_aligned(data, 16)) + offset);
  }
  INLINE u32 word(int index) const { return read<u32>(word_offset(lane, index)); }

  // An octet's values, each plus the zero point, as four pairs of 16-bit integers.
  INLINE void quants(int half, int octet, u32 (&pairs)[4]) const {
    UNROLL for (int quad = 0; quad < 2; ++quad) {
      if constexpr (in_nibbles) {
        constexpr u32 low_mask = ((1 << low_bits) - 1) * 0x00010001;
        const u32 low = word(low_word(half, octet)) >> low_shift(half, quad);
        pairs[2 * quad] = low & low_mask;
        pairs[2 * quad + 1] = low & low_mask << 4;
        if constexpr (high_bits > 0) {
          constexpr u32 mask = ((1 << high_bits) - 1) * 0x00010001 << low_bits;
          const u32 stored = word(high_word(half, octet));
          const u32 high = __funnelshift_r(stored, stored, high_shift(half, octet, quad) - low_bits);
          pairs[2 * quad] |= high & mask;
          pairs[2 * quad + 1] |= high & mask << 4;
        }
      } else {
        const u32 four = quad_bytes(half, octet, quad);
        pairs[2 * quad] = __byte_perm(four, 0, 0x4140);
        pairs[2 * quad + 1] = __byte_perm(four, 0, 0x4342);
      }
    }
  }

  INLINE u32 quad_bytes(int half, int octet, int quad) const {
    if constexpr (levels == Levels::linear) {
      return word(low_word(half, octet) + quad);
    } else if constexpr (levels == Levels::codebook) {
      const u32 ninth_bit = read<u32>(quant_bytes + lane * 4) >> (half * 16 + octet * 2 + quad) & 1;
      const u32 point = (word(octet) >> (half * 16 + quad * 8) & 255) | ninth_bit << 8;
      // For an odd m below 16, (16 + m) ^ 30 is 16 - m.
      return __ldg(codebook + point) ^ (word(sign_word(half, octet)) >> (octet % 4 * 2 + quad) & 0x01010101) * 30;
    } else {
      constexpr u32 table[] = {level_word(layout, 0), level_word(layout, 1), level_word(layout, 2),
                               level_word(layout, 3)};
      const u32 indices = word(low_word(half, octet));
      const u32 within = (indices & 0x77777777) >> 16 * quad,
                side = (indices >> 1 & 0x44444444 | 0x32103210) >> 16 * quad;
      return pick_bytes(pick_bytes(table[0], table[1], within), pick_bytes(table[2], table[3], within), side);
    }
  }

  // A weight is x * quant + y, times the gain.
  INLINE float2 scale(int half, int group, float gain) const {
    if constexpr (scales == Scales::half_and_offset) {
      const u32 both = read<u32>(quant_bytes + lane * 16 + half * 8 + group * 4);
      return {gain * from_f16(both), gain * from_f16(both >> 16)};
    } else if constexpr (nested) {
      const NestedScale scale = nested_scale(half, group, gain);
      return {scale.unit * scale.count, scale.offset};
    } else {
      const float scale = centred_scale(half, group, gain);
      return {scale, -zero_point * scale};
    }
  }

  INLINE NestedScale nested_scale(int half, int group, float gain) const {
    constexpr int width = scales == Scales::four_bit ? 4 : 6, mask = (1 << width) - 1;
    const u32 fields = (width == 4 ? four_bytes(half) : three_bytes(half)) >> 2 * width * group;
    const u32 both = read<u32>(bytes - 64 + lane / 4 * 8 + half * 4);
    return {gain * from_f16(both), float(fields & mask), -gain * from_f16(both >> 16) * (fields >> width & mask)};
  }

  INLINE float centred_scale(int half, int group, float gain) const {
    if constexpr (scales == Scales::half) {
      return gain * from_f16(four_bytes(half) >> 16 * group);
    } else if constexpr (scales == Scales::exponent) {
      const u32 exponent = read<u32>(quant_bytes + lane * 4) >> (half * 16 + group * 8) & 255;
      return gain * 0.5f * __uint_as_float(max(exponent << 23, 1u << 22));
    } else {
      constexpr float unit = levels == Levels::iq2_wide || levels == Levels::iq3_wide ? 0.125f : 1;
      return gain * unit * from_f16(read<u32>(bytes - 32 + lane / 4 * 4) >> 16 * half) * small_scale(half, group);
    }
  }

  INLINE int small_scale(int half, int group) const {
    if constexpr (scales == Scales::odd_four_bit) {
      return (read<u16>(quant_bytes + 128 + lane * 2) >> (half * 8 + group * 4) & 15) * 2 + 1;
    } else if constexpr (scales == Scales::signed_six_bit) {
      const int fields = read<u8>(quant_bytes + lane * 2 + half) | (read<u8>(quant_bytes + 64 + lane) >> half * 4) << 8;
      return (fields >> group * 6 & 63) - 32;
    } else if constexpr (scales == Scales::dense_six_bit) {
      return int(three_bytes(half) >> group * 6 & 63) - 32;
    } else {
      return static_cast<signed char>(four_bytes(half) >> 8 * group);
    }
  }

  // A half's fields. The third of three bytes lies in a plane of its own.
  INLINE u32 four_bytes(int half) const { return read<u32>(quant_bytes + lane * 8 + half * 4); }
  INLINE u32 three_bytes(int half) const {
    return __byte_perm(read<u32>(quant_bytes + lane * 4), read<u16>(quant_bytes + 128 + lane * 2),
                       half == 0 ? 0x6410 : 0x6532);
  }
};

// Eight weights from a column that is a multiple of 8, exactly.
template <Format format>
INLINE Octet read_weights(const Matrix& matrix, int row, int column) {
  Octet weights;
  const u64 element = u64(row) * matrix.chunks * float_tile_columns + column;
  if constexpr (format == Format::f32) {
    weights = load_octet(reinterpret_cast<const float*>(matrix.data) + element, 0, 8);
  } else if constexpr (format == Format::f16 || format == Format::bf16) {
    const uint4 stored = *reinterpret_cast<const uint4*>(matrix.data + element * 2);
    const u32 pairs[] = {stored.x, stored.y, stored.z, stored.w};
    UNROLL for (int i = 0; i < 8; ++i) {
      const u16 bits = pairs[i / 2] >> i % 2 * 16;
      weights.at[i] = format == Format::f16 ? from_f16(bits) : __uint_as_float(u32{bits} << 16);
    }
  } else {
    using T = Tile<format>;
    const u32 r = row, c = column;
    const T tile{matrix.data + (u64(r / tile_rows) * matrix.chunks + c / tile_columns) * T::bytes, matrix.codebook,
                 int(r % 8 * 4 + c / 64 % 4)};
    const u32 half = r / 8 % 2, octet = c / 8 % 8;
    u32 pairs[4];
    tile.quants(half, octet, pairs);
    const float2 scale = tile.scale(half, octet / T::group_octets, 1);
    UNROLL for (int i = 0; i < 8; ++i) {
      // The quant goes into the mantissa of 2^23, which is quicker than a conversion.
      const float quant =
          __uint_as_float(__byte_perm(pairs[i / 2], 0x4B000000, i % 2 == 0 ? 0x7610 : 0x7632)) - 8388608.f;
      weights.at[i] = fmaf(quant, i / 2 % 2 == 0 ? scale.x : scale.x / T::odd_pair_factor, scale.y);
    }
  }
  return weights;
}
