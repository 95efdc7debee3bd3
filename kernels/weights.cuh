// How weights lie in device memory, and how to read them.
//
// Floats are row-major, so that cuBLAS reads them in place. Quantised weights are repacked without loss into tiles of
// 16 rows by 256 columns, as large as the blocks that they came from. Rows are padded to a multiple of 32, and columns
// to whole tiles, with zeros.
//
// A tile is laid out for one warp and the tensor cores' fragments. Lane 4g + t owns rows g ("half" 0) and g + 8 ("half"
// 1), and in each the columns 64t to 64t + 63: eight octets, and whole groups of one scale. A tile is planes of 16
// bytes a lane: the low four bits of each quant (or all eight), then the high bits, then the scales.
#pragma once

#include "primitives.cuh"

template <Format format>
struct Tile {
  static constexpr Layout layout = layout_of(format);
  static constexpr int bits = layout.bits;
  static constexpr int high_bits = bits == 8 ? 0 : bits - 4;
  static constexpr int quant_words = 4 * bits;
  static constexpr int quant_bytes = layout.quant_bytes();
  static constexpr int bytes = layout.tile_bytes();
  static constexpr int zero_point = layout.zero_point;
  static constexpr Scales scales = layout.scales;
  static constexpr int group_octets = scales == Scales::eight_bit ? 2 : 4;
  static constexpr int groups = 8 / group_octets;

  // Below 8 bits, pairs 1 and 3 of an octet stay where they lie in their word, and so come out 16 times too large.
  static constexpr int odd_pair_factor = bits == 8 ? 1 : 16;

  // Where an octet's bits are among its lane's words. Quad 0 is its pairs 0 and 1, and quad 1 the others.
  static INLINE int low_word(int half, int octet) { return bits == 8 ? octet * 4 + half * 2 : octet * 2 + half; }
  static INLINE int high_word(int half, int octet) { return 16 + (octet * 2 + half) * high_bits / 4; }
  static INLINE int high_shift(int half, int octet, int quad) {
    const int field = ((octet * 2 + half) * 2 + quad) * high_bits % 8;
    return field % 4 + field / 4 * 8;
  }
  static INLINE int word_offset(int lane, int word) { return (word / 4 * warp_size + lane) * 16 + word % 4 * 4; }

  const u8* data;
  int lane;

  template <typename T>
  INLINE T read(int offset) const {
    return *reinterpret_cast<const T*>(static_cast<const u8*>(__builtin_assume_aligned(data, 16)) + offset);
  }
  INLINE u32 word(int index) const { return read<u32>(word_offset(lane, index)); }

  // An octet's quants as four pairs of 16-bit integers.
  INLINE void quants(int half, int octet, u32 (&pairs)[4]) const {
    UNROLL for (int quad = 0; quad < 2; ++quad) {
      if constexpr (bits == 8) {
        const u32 four = word(low_word(half, octet) + quad);
        pairs[2 * quad] = __byte_perm(four, 0, 0x4140);
        pairs[2 * quad + 1] = __byte_perm(four, 0, 0x4342);
      } else {
        const u32 low = word(low_word(half, octet)) >> 8 * quad;
        pairs[2 * quad] = low & 0x000F000F;
        pairs[2 * quad + 1] = low & 0x00F000F0;
        if constexpr (high_bits > 0) {
          constexpr u32 mask = ((1 << high_bits) - 1) * 0x00100010;
          const u32 stored = word(high_word(half, octet));
          const u32 high = __funnelshift_r(stored, stored, high_shift(half, octet, quad) - 4);
          pairs[2 * quad] |= high & mask;
          pairs[2 * quad + 1] |= high & mask << 4;
        }
      }
    }
  }

  // A weight is x * quant + y, times the gain.
  INLINE float2 scale(int half, int group, float gain) const {
    if constexpr (scales == Scales::half) {
      const float scale = gain * from_f16(read<u32>(quant_bytes + lane * 8 + half * 4) >> 16 * group);
      return {scale, -zero_point * scale};
    } else if constexpr (scales == Scales::half_and_offset) {
      const u32 both = read<u32>(quant_bytes + lane * 16 + half * 8 + group * 4);
      return {gain * from_f16(both), gain * from_f16(both >> 16)};
    } else if constexpr (scales == Scales::six_bit) {
      // A row's 24 bits are scale, offset, scale, offset; the top 8 lie in a plane of their own.
      const u32 fields = __byte_perm(read<u32>(quant_bytes + lane * 4), read<u16>(quant_bytes + 128 + lane * 2),
                                     half == 0 ? 0x6410 : 0x6532) >>
                         12 * group;
      const u32 both = read<u32>(quant_bytes + 192 + lane / 4 * 8 + half * 4);
      return {gain * from_f16(both) * (fields & 63), -gain * from_f16(both >> 16) * (fields >> 6 & 63)};
    } else {
      const auto small = static_cast<signed char>(read<u32>(quant_bytes + lane * 8 + half * 4) >> 8 * group);
      const float scale = gain * from_f16(read<u32>(quant_bytes + 256 + lane / 4 * 4) >> 16 * half) * small;
      return {scale, -zero_point * scale};
    }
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
    const T tile{matrix.data + (u64(r / tile_rows) * matrix.chunks + c / tile_columns) * T::bytes,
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
