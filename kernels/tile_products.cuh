// A warp's products of one stage of its ring with activations in 16 bits, on tensor cores.
//
// A quant masked out of its word is already an f16: the subnormal quant * 2^-24. So one multiply-add decodes two
// weights, by scale * gain * 2^24. The matrix's gain keeps that factor finite, and is divided out of the sums.
#pragma once

#include "functions.cuh"
#include "tile_ring.cuh"

constexpr int lane_octets = chunk_columns / 32;
constexpr float quant_unit = 16777216.f;

template <typename T>
INLINE void scale_quants(u32 (&pairs)[4], float scale, float offset) {
  const float even = scale * quant_unit, odd = scale * (quant_unit / T::odd_pair_factor);
  const u32 factors[] = {pack_f16(even, even), pack_f16(odd, odd)}, offsets = pack_f16(offset, offset);
  UNROLL for (int i = 0; i < 4; ++i) pairs[i] = multiply_add_f16(pairs[i], factors[i % 2], offsets);
}

// Such a scale and offset do not fit f16, and rounding them would move a whole group one way. So a weight is first
// counted in the block's units, which is exact up to 2,048, and is rounded only once.
template <typename T>
INLINE void scale_nested(u32 (&pairs)[4], const NestedScale& scale) {
  constexpr float shrink = 0x1p-15f;  // keeps count * quant_unit finite
  const float whole = fminf(fmaxf(rintf(__fdividef(scale.offset, scale.unit)), -2048), 0);
  scale_quants<T>(pairs, scale.count * shrink, whole * shrink);

  // The gain does not bound the unit of a block whose counts are all 0.
  const float unit = fminf(fmaxf(scale.unit / shrink, -largest_f16), largest_f16);
  const float rest = fmaf(-whole, scale.unit, scale.offset);
  const u32 units = pack_f16(unit, unit), rests = pack_f16(rest, rest);
  UNROLL for (int i = 0; i < 4; ++i) pairs[i] = multiply_add_f16(pairs[i], units, rests);
}

// One octet of both halves as 16-bit floats: the left operands of two tensor-core products.
template <Format format>
INLINE void decode_octet(const u8* slot, const Matrix& matrix, int octet, u32 (&operands)[2][4]) {
  UNROLL for (int half = 0; half < 2; ++half) {
    u32 pairs[4];
    if constexpr (tiled) {
      using T = Tile<format>;
      const T tile{slot, matrix.codebook, lane_index()};
      tile.quants(half, octet, pairs);
      if constexpr (T::nested) {
        scale_nested<T>(pairs, tile.nested_scale(half, octet / T::group_octets, matrix.gain));
      } else {
        const float2 scale = tile.scale(half, octet / T::group_octets, matrix.gain);
        scale_quants<T>(pairs, scale.x, scale.y);
      }
    } else {
      const uint4 stored = reinterpret_cast<const uint4*>(slot)[(octet * 2 + half) * warp_size + lane_index()];
      UNROLL for (int i = 0; i < 4; ++i) pairs[i] = word_of(stored, i);
    }
    UNROLL for (int i = 0; i < 4; ++i) operands[i / 2][i % 2 * 2 + half] = pairs[i];
  }
}

// Where a lane finds its octets of a chunk of activations, for each eight tokens.
struct RightOperands {
  const uint4* first;
  int octet_stride;
  int tile_stride;
};

// Two bands by 8 * token_tiles tokens.
template <Format first, Format second, int token_tiles>
INLINE void multiply_bands(const u8* stage, const Matrix& first_matrix, const Matrix& second_matrix, RightOperands x,
                           float (&sums)[2][token_tiles][4]) {
  UNROLL for (int octet = 0; octet < lane_octets; ++octet) {
    u32 operands[2][2][4];
    decode_octet<first>(stage, first_matrix, octet, operands[0]);
    decode_octet<second>(stage + slot_bytes, second_matrix, octet, operands[1]);
    UNROLL for (int t = 0; t < token_tiles; ++t) {
      const uint4 b = x.first[t * x.tile_stride + octet * x.octet_stride];
      UNROLL for (int r = 0; r < 2; ++r) multiply_tiles<bf16>(sums[r][t], operands[r][0], b.x, b.y);
      UNROLL for (int r = 0; r < 2; ++r) multiply_tiles<bf16>(sums[r][t], operands[r][1], b.z, b.w);
    }
  }
}

// One band of 16-bit floats by one token, which fills all eight columns. Returns the sum of each half.
INLINE float2 multiply_floats(const u8* slot, const Matrix& matrix, const uint4* x) {
  float sums[2][4] = {};  // two chains hide the tensor cores' latency
  UNROLL for (int octet = 0; octet < lane_octets; ++octet) {
    u32 operands[2][4];
    decode_octet<format_0>(slot, matrix, octet, operands);
    const uint4 b = x[octet * 4];
    multiply_tiles<bf16>(sums[0], operands[0], b.x, b.y);
    multiply_tiles<bf16>(sums[1], operands[1], b.z, b.w);
  }
  return {sums[0][0] + sums[1][0], sums[0][2] + sums[1][2]};
}

// For one token the quants go to the tensor cores as they are. Only the lanes of column 2t hold lane t's activations,
// so that lane gets the sums of its own groups, and scales them. Returns its share for each half.
template <Format format>
INLINE float2 multiply_groups(const u8* slot, const Matrix& matrix, const uint4* x, const float* x_sums) {
  using T = Tile<format>;
  const T tile{slot, matrix.codebook, lane_index()};
  const bool holds_x = lane_index() / 4 == lane_index() % 4 * 2;
  const float4 sixteens = *reinterpret_cast<const float4*>(x_sums);
  const float x_sum[] = {sixteens.x, sixteens.y, sixteens.z, sixteens.w};
  float scaled[2] = {}, offsets[2] = {};
  uint4 b[2] = {};
  UNROLL for (int group = 0; group < T::groups; ++group) {
    float even[4] = {}, odd[4] = {};
    UNROLL for (int octet = group * T::group_octets; octet < (group + 1) * T::group_octets; ++octet) {
      u32 upper[4], lower[4];
      tile.quants(0, octet, upper);
      tile.quants(1, octet, lower);
      uint4& c = b[octet % 2];
      if (holds_x) c = x[octet * 4];
      multiply_tiles(even, {upper[0], lower[0], upper[2], lower[2]}, c.x, c.y);
      multiply_tiles(odd, {upper[1], lower[1], upper[3], lower[3]}, c.z, c.w);
    }
    UNROLL for (int half = 0; half < 2; ++half) {
      const float2 scale = tile.scale(half, group, 1);
      scaled[half] += scale.x * fmaf(odd[half * 2], 1.f / T::odd_pair_factor, even[half * 2]);
      offsets[half] += scale.y * (T::groups == 4 ? x_sum[group] : x_sum[group % 2 * 2] + x_sum[group % 2 * 2 + 1]);
    }
  }
  return {fmaf(scaled[0], quant_unit, offsets[0]), fmaf(scaled[1], quant_unit, offsets[1])};
}
