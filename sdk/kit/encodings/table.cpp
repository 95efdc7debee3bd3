// The list of encodings, and their decoders, which for blocks are derived from `unpack`.
#include <cmath>

#include "blocks.hpp"

namespace engine::kit {
namespace blocks {
namespace {

// Has no branches, so that loops over it vectorise.
inline float widen_f16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  const uint32_t normal = (magnitude << 13U) + (magnitude >= 0x7C00U ? 224U << 23U : 112U << 23U);
  const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
  const uint32_t is_subnormal = magnitude < 0x400U ? ~0U : 0U;
  const uint32_t wide =
      (load<uint32_t>(&subnormal) & is_subnormal) | (normal & ~is_subnormal) | ((bits & 0x8000U) << 16U);
  return load<float>(&wide);
}

inline float widen_bf16(uint16_t bits) {
  const uint32_t wide = uint32_t{bits} << 16U;
  return load<float>(&wide);
}

void decode_f32(const std::byte* blocks, size_t count, float* weights) { std::memcpy(weights, blocks, count * 4); }

template <float (*widen)(uint16_t)>
void decode_halves(const std::byte* blocks, size_t count, float* weights) {
  for (size_t i = 0; i < count; ++i) weights[i] = widen(load<uint16_t>(blocks + 2 * i));
}

// 2^(exponent - 128), which is subnormal for the lowest two.
inline float widen_exponent(uint16_t exponent) {
  const uint32_t wide = exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23U;
  return load<float>(&wide);
}

// E4M3 has no infinity, and one NaN of each sign. Moved into an f16 it is 256 times too small.
float widen_e4m3(uint8_t bits) {
  return (bits & 0x7FU) == 0x7FU ? NAN : 256 * widen_f16((bits & 0x80U) << 8U | (bits & 0x7FU) << 7U);
}

void decode_f8_e4m3(const std::byte* blocks, size_t count, float* weights) {
  for (size_t i = 0; i < count; ++i) weights[i] = widen_e4m3(load<uint8_t>(blocks + i));
}

// Four unsigned E4M3 scales, of which NaN stands for 0, then four groups of 16 nibbles.
void decode_nvfp4(const std::byte* blocks, size_t count, float* weights) {
  for (size_t group = 0; group < 4 * count; ++group, weights += 16) {
    const std::byte* block = blocks + group / 4 * 36;
    const uint8_t bits = load<uint8_t>(block + group % 4) & 0x7FU;
    const float scale = bits == 0x7FU ? 0 : widen_e4m3(bits) / 2;
    Octets<16> quants;
    split_nibbles<8>(block + 4 + group % 4 * 8, quants.data());
    for (size_t i = 0; i < 16; ++i) weights[i] = scale * fp4_levels[quants[i]];
  }
}

template <const Encoding& encoding>
void decode_blocks(const std::byte* blocks, size_t count, float* weights) {
  constexpr uint32_t group_size = encoding.group_size;
  IntegerBlock block;
  for (size_t index = 0; index < count; ++index) {
    encoding.unpack(blocks + index * encoding.block_bytes, block);
    const float block_scale = encoding.unit * (encoding.exponent_scale ? widen_exponent : widen_f16)(block.scale);
    const float block_offset = widen_f16(block.offset);
    for (size_t group = 0; group < encoding.block_size / group_size; ++group, weights += group_size) {
      const float scale = block_scale * block.group_scales[group];
      const float offset = block_offset * block.group_offsets[group];
      const auto quants = load<Octets<group_size>>(block.quants + group * group_size);
      for (size_t i = 0; i < group_size; ++i) {
        const float scaled = scale * static_cast<float>(encoding.level(quants[i]));
        weights[i] = encoding.has_offset ? scaled + offset : scaled;
      }
    }
  }
}

using Unpack = void (*)(const std::byte*, IntegerBlock&);

struct Blocks {
  uint32_t size;
  uint32_t bytes;
  uint32_t group_size;
  uint32_t group_scale_bits = 0;
};

constexpr Encoding centred(std::string_view name, Unpack unpack, uint32_t bits, uint32_t zero_point, Blocks blocks) {
  return {name, blocks.size,       blocks.bytes, nullptr, unpack,
          bits, blocks.group_size, zero_point,   false,   blocks.group_scale_bits};
}

constexpr Encoding shifted(std::string_view name, Unpack unpack, uint32_t bits, Blocks blocks) {
  Encoding encoding = centred(name, unpack, bits, 0, blocks);
  encoding.has_offset = true;
  return encoding;
}

constexpr Encoding indexed(std::string_view name, Unpack unpack, const int8_t* levels, Blocks blocks, float unit = 1) {
  Encoding encoding = centred(name, unpack, 4, 0, blocks);
  encoding.levels = levels;
  encoding.unit = unit;
  return encoding;
}

constexpr Encoding with_exponent_scale(Encoding encoding) {
  encoding.exponent_scale = true;
  return encoding;
}

constexpr Encoding q8_0 = centred("q8_0", unpack_q8_0, 8, 128, {32, 34, 32});
constexpr Encoding q4_0 = centred("q4_0", unpack_q4_0, 4, 8, {32, 18, 32});
constexpr Encoding q4_1 = shifted("q4_1", unpack_q4_1, 4, {32, 20, 32});
constexpr Encoding q5_0 = centred("q5_0", unpack_q5_0, 5, 16, {32, 22, 32});
constexpr Encoding q5_1 = shifted("q5_1", unpack_q5_1, 5, {32, 24, 32});
constexpr Encoding q2_k = shifted("q2_k", unpack_q2_k, 2, {256, 84, 16, 4});
constexpr Encoding q3_k = centred("q3_k", unpack_q3_k, 3, 4, {256, 110, 16, 6});
constexpr Encoding q4_k = shifted("q4_k", unpack_q4_k, 4, {256, 144, 32, 6});
constexpr Encoding q5_k = shifted("q5_k", unpack_q5_k, 5, {256, 176, 32, 6});
constexpr Encoding q6_k = centred("q6_k", unpack_q6_k, 6, 32, {256, 210, 16, 8});
constexpr Encoding iq4_nl = indexed("iq4_nl", unpack_q4_0, iq4_levels, {32, 18, 32});
constexpr Encoding iq4_xs = indexed("iq4_xs", unpack_iq4_xs, iq4_levels, {256, 136, 32, 6});
constexpr Encoding iq3_s = indexed("iq3_s", unpack_iq3_s, iq3_s_levels, {256, 110, 32, 5});
constexpr Encoding mxfp4 = with_exponent_scale(indexed("mxfp4", unpack_mxfp4, fp4_levels, {32, 17, 32}));
constexpr Encoding iq3_xxs = indexed("iq3_xxs", unpack_iq3_xxs, iq3_wide_levels, {256, 98, 32, 5}, 0.125F);
constexpr Encoding iq2_s = indexed("iq2_s", unpack_iq2_s, iq2_wide_levels, {256, 82, 16, 5}, 0.125F);
constexpr Encoding iq2_xs = indexed("iq2_xs", unpack_iq2_xs, iq2_wide_levels, {256, 74, 16, 5}, 0.125F);
constexpr Encoding iq2_xxs = indexed("iq2_xxs", unpack_iq2_xxs, iq2_wide_levels, {256, 66, 32, 5}, 0.125F);
constexpr Encoding iq1_m = indexed("iq1_m", unpack_iq1_m, iq2_wide_levels, {256, 56, 16, 4}, 0.125F);
constexpr Encoding iq1_s = indexed("iq1_s", unpack_iq1_s, iq2_wide_levels, {256, 50, 32, 4}, 0.125F);
constexpr Encoding tq2_0 = centred("tq2_0", unpack_tq2_0, 2, 1, {256, 66, 256});
constexpr Encoding tq1_0 = centred("tq1_0", unpack_tq1_0, 2, 1, {256, 54, 256});
constexpr Encoding q2_0 = centred("q2_0", unpack_q2_0, 2, 1, {64, 18, 64});
constexpr Encoding q1_0 = indexed("q1_0", unpack_q1_0, sign_levels, {128, 18, 128});
constexpr Encoding iq3_wide = indexed("iq3_wide", unpack_wide, iq3_wide_levels, {256, 146, 16, 8}, 0.125F);
constexpr Encoding iq2_wide = indexed("iq2_wide", unpack_wide, iq2_wide_levels, {256, 146, 16, 8}, 0.125F);

template <const Encoding& encoding>
constexpr Encoding decodable() {
  Encoding complete = encoding;
  complete.decode = decode_blocks<encoding>;
  return complete;
}

constexpr Encoding table[] = {
    {"f32", 1, 4, decode_f32},
    {"f16", 1, 2, decode_halves<widen_f16>},
    {"bf16", 1, 2, decode_halves<widen_bf16>},
    decodable<q8_0>(),
    decodable<q4_0>(),
    decodable<q4_1>(),
    decodable<q5_0>(),
    decodable<q5_1>(),
    decodable<q2_k>(),
    decodable<q3_k>(),
    decodable<q4_k>(),
    decodable<q5_k>(),
    decodable<q6_k>(),
    decodable<iq4_nl>(),
    decodable<iq4_xs>(),
    decodable<iq3_s>(),
    decodable<mxfp4>(),
    decodable<iq3_xxs>(),
    decodable<iq2_s>(),
    decodable<iq2_xs>(),
    decodable<iq2_xxs>(),
    decodable<iq1_m>(),
    decodable<iq1_s>(),
    decodable<tq2_0>(),
    decodable<tq1_0>(),
    decodable<q2_0>(),
    decodable<q1_0>(),
    {"nvfp4", 64, 36, decode_nvfp4},
    {"f8_e4m3", 1, 1, decode_f8_e4m3},
    decodable<iq3_wide>(),
    decodable<iq2_wide>(),
};

// Drops the low bits, rounding to nearest and to even on a tie.
uint32_t round_off(uint32_t bits, uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

}  // namespace
}  // namespace blocks

float from_f16(uint16_t bits) { return blocks::widen_f16(bits); }
float from_bf16(uint16_t bits) { return blocks::widen_bf16(bits); }

uint16_t to_f16(float value) {
  const uint32_t sign = (blocks::load<uint32_t>(&value) >> 16U) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  if (magnitude >= 0x1p-14F) return sign | blocks::round_off(blocks::load<uint32_t>(&magnitude) - (112U << 23U), 13);
  const float aligned = magnitude + 0.5F;  // its last place is 2^-24, that of a subnormal f16
  return sign | (blocks::load<uint32_t>(&aligned) & 0x7FFU);
}

uint16_t to_bf16(float value) {
  const auto bits = blocks::load<uint32_t>(&value);
  return std::isnan(value) ? (bits >> 16U) | 0x40U : blocks::round_off(bits, 16);
}

Span<const Encoding> encodings() { return {blocks::table, std::size(blocks::table)}; }

const Encoding* find_encoding(std::string_view name) {
  for (const Encoding& encoding : blocks::table) {
    if (encoding.name == name) return &encoding;
  }
  return nullptr;
}

}  // namespace engine::kit
