// Each block layout is written down once, as its `unpack`.
#pragma once

#include <array>
#include <cstring>
#include <engine/kit/encodings.hpp>

namespace engine::kit::blocks {

template <typename T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <size_t count>
using Octets = std::array<uint8_t, count>;

inline void set_scale(IntegerBlock& out, uint16_t scale) {
  out.scale = scale;
  out.offset = 0;
  std::memset(out.group_offsets, 0, sizeof out.group_offsets);
}

inline void set_single_group(IntegerBlock& out, uint16_t scale, uint16_t offset) {
  out.scale = scale;
  out.offset = offset;
  out.group_scales[0] = 1;
  out.group_offsets[0] = 1;
}

// Low nibbles come first, then high ones.
template <size_t count>
void split_nibbles(const std::byte* packed, uint8_t* quants) {
  const auto octets = load<Octets<count>>(packed);
  for (size_t i = 0; i < count; ++i) quants[i] = octets[i] & 15U;
  for (size_t i = 0; i < count; ++i) quants[count + i] = octets[i] >> 4U;
}

void unpack_q1_0(const std::byte* block, IntegerBlock& out);
void unpack_q2_0(const std::byte* block, IntegerBlock& out);
void unpack_q4_0(const std::byte* block, IntegerBlock& out);
void unpack_q4_1(const std::byte* block, IntegerBlock& out);
void unpack_q5_0(const std::byte* block, IntegerBlock& out);
void unpack_q5_1(const std::byte* block, IntegerBlock& out);
void unpack_q8_0(const std::byte* block, IntegerBlock& out);
void unpack_q2_k(const std::byte* block, IntegerBlock& out);
void unpack_q3_k(const std::byte* block, IntegerBlock& out);
void unpack_q4_k(const std::byte* block, IntegerBlock& out);
void unpack_q5_k(const std::byte* block, IntegerBlock& out);
void unpack_q6_k(const std::byte* block, IntegerBlock& out);
void unpack_tq1_0(const std::byte* block, IntegerBlock& out);
void unpack_tq2_0(const std::byte* block, IntegerBlock& out);

void unpack_mxfp4(const std::byte* block, IntegerBlock& out);
void unpack_iq4_xs(const std::byte* block, IntegerBlock& out);
void unpack_iq3_s(const std::byte* block, IntegerBlock& out);
void unpack_iq3_xxs(const std::byte* block, IntegerBlock& out);
void unpack_iq2_xxs(const std::byte* block, IntegerBlock& out);
void unpack_iq2_xs(const std::byte* block, IntegerBlock& out);
void unpack_iq2_s(const std::byte* block, IntegerBlock& out);
void unpack_iq1_s(const std::byte* block, IntegerBlock& out);
void unpack_iq1_m(const std::byte* block, IntegerBlock& out);
void unpack_wide(const std::byte* block, IntegerBlock& out);

inline constexpr int8_t sign_levels[16] = {-1, 1};
inline constexpr int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
/// Twice the values of the 4-bit float E2M1.
inline constexpr int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// In the next three, the top bit of an index is the sign.
inline constexpr int8_t iq3_s_levels[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
inline constexpr int8_t iq3_wide_levels[16] = {8,  24,  40,  56,  72,  88,  104,  124,
                                               -8, -24, -40, -56, -72, -88, -104, -124};
/// IQ2's three magnitudes, and from index 4 those of IQ1.
inline constexpr int8_t iq2_wide_levels[16] = {8, 25, 43, 0, 1, 7, 9, 0, -8, -25, -43, 0, -1, -7, -9, 0};

}  // namespace engine::kit::blocks
