// Each integer encoding is written down once, as its `unpack`; decoding is derived from that. The loops have fixed
// lengths and work on local copies, so that the compiler vectorises them.
#include <array>
#include <cmath>
#include <cstring>
#include <engine/kit/encodings.hpp>

namespace engine::kit {
namespace {

template <typename T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <size_t count>
using Octets = std::array<uint8_t, count>;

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

void set_single_group(IntegerBlock& out, uint16_t scale, uint16_t offset) {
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

// Bit i of the four bytes is the fifth bit of quant i.
void add_fifth_bits(const std::byte* bits, uint8_t* quants) {
  for (size_t i = 0; i < 4; ++i) {
    const uint64_t own_bit = (load<uint8_t>(bits + i) * 0x0101010101010101ULL) & 0x8040201008040201ULL;
    const uint64_t fifth = ((own_bit + 0x7F7F7F7F7F7F7F7FULL) >> 3U) & 0x1010101010101010ULL;
    const uint64_t eight_quants = load<uint64_t>(quants + 8 * i) | fifth;
    std::memcpy(quants + 8 * i, &eight_quants, 8);
  }
}

// f16 scale, 32 signed bytes.
void unpack_q8_0(const std::byte* block, IntegerBlock& out) {
  const auto octets = load<Octets<32>>(block + 2);
  set_single_group(out, load<uint16_t>(block), 0);
  for (size_t i = 0; i < 32; ++i) out.quants[i] = octets[i] ^ 0x80U;
}

// f16 scale, perhaps an f16 offset, perhaps 32 fifth bits, 32 nibbles.
template <bool has_offset, bool has_fifth_bit>
void unpack_nibble_block(const std::byte* block, IntegerBlock& out) {
  const std::byte* rest = block + (has_offset ? 4 : 2);
  set_single_group(out, load<uint16_t>(block), has_offset ? load<uint16_t>(block + 2) : 0);
  split_nibbles<16>(rest + (has_fifth_bit ? 4 : 0), out.quants);
  if (has_fifth_bit) add_fifth_bits(rest, out.quants);
}

// f16 scale, f16 minimum, eight 6-bit scales and minimums in 12 bytes, perhaps 256 fifth bits, 256 nibbles.
template <bool has_fifth_bit>
void unpack_nibble_superblock(const std::byte* block, IntegerBlock& out) {
  out.scale = load<uint16_t>(block);
  out.offset = load<uint16_t>(block + 2) ^ 0x8000U;  // the minimum is subtracted
  const auto packed = load<std::array<uint32_t, 3>>(block + 4);
  const auto join = [](uint32_t first_four, uint32_t low_bits) {
    const uint64_t last_four = (low_bits & 0x0F0F0F0FU) | ((first_four >> 2U) & 0x30303030U);
    return (first_four & 0x3F3F3F3FU) | (last_four << 32U);
  };
  const uint64_t scales = join(packed[0], packed[2]);
  const uint64_t minimums = join(packed[1], packed[2] >> 4U);
  std::memcpy(out.group_scales, &scales, 8);
  std::memcpy(out.group_offsets, &minimums, 8);

  const std::byte* nibbles = block + (has_fifth_bit ? 48 : 16);
  for (size_t pair = 0; pair < 4; ++pair) split_nibbles<32>(nibbles + 32 * pair, out.quants + 64 * pair);
  if (!has_fifth_bit) return;
  const auto fifth = load<Octets<32>>(block + 16);
  for (size_t group = 0; group < 8; ++group) {
    const uint8_t bit = 1U << group;
    for (size_t i = 0; i < 32; ++i) out.quants[32 * group + i] |= (fifth[i] & bit) != 0 ? 16 : 0;
  }
}

// 256 nibbles, 256 pairs of high bits, 16 signed scales, f16 scale.
void unpack_q6_k(const std::byte* block, IntegerBlock& out) {
  out.scale = load<uint16_t>(block + 208);
  out.offset = 0;
  std::memcpy(out.group_scales, block + 192, 16);
  std::memset(out.group_offsets, 0, 16);
  for (size_t half = 0; half < 2; ++half) {
    const auto low = load<Octets<64>>(block + 64 * half);
    const auto high = load<Octets<32>>(block + 128 + 32 * half);
    uint8_t* quants = out.quants + 128 * half;
    for (size_t i = 0; i < 32; ++i) {
      quants[i] = (low[i] & 15U) | ((high[i] & 0x03U) << 4U);
      quants[32 + i] = (low[32 + i] & 15U) | ((high[i] & 0x0CU) << 2U);
      quants[64 + i] = (low[i] >> 4U) | (high[i] & 0x30U);
      quants[96 + i] = (low[32 + i] >> 4U) | ((high[i] & 0xC0U) >> 2U);
    }
  }
}

using Unpack = void (*)(const std::byte*, IntegerBlock&);

template <Unpack unpack, uint32_t block_size, uint32_t block_bytes, uint32_t group_size, int zero_point,
          bool has_offset>
void decode_integers(const std::byte* blocks, size_t count, float* weights) {
  IntegerBlock block;
  for (size_t index = 0; index < count; ++index) {
    unpack(blocks + index * block_bytes, block);
    const float block_scale = widen_f16(block.scale);
    const float block_offset = widen_f16(block.offset);
    for (size_t group = 0; group < block_size / group_size; ++group, weights += group_size) {
      const float scale = block_scale * block.group_scales[group];
      const float offset = block_offset * block.group_offsets[group];
      const auto quants = load<Octets<group_size>>(block.quants + group * group_size);
      for (size_t i = 0; i < group_size; ++i) {
        const float scaled = scale * static_cast<float>(quants[i] - zero_point);
        weights[i] = has_offset ? scaled + offset : scaled;
      }
    }
  }
}

// An encoding with no offset is centred on the middle of its range.
template <Unpack unpack, uint32_t block_size, uint32_t block_bytes, uint32_t bits, uint32_t group_size, bool has_offset>
constexpr Encoding integer_encoding(std::string_view name) {
  constexpr int zero_point = has_offset ? 0 : 1 << (bits - 1);
  const auto decode = decode_integers<unpack, block_size, block_bytes, group_size, zero_point, has_offset>;
  return {name, block_size, block_bytes, decode, unpack, bits, group_size, zero_point, has_offset};
}

constexpr std::array<Encoding, 11> table = {{
    {"f32", 1, 4, decode_f32},
    {"f16", 1, 2, decode_halves<widen_f16>},
    {"bf16", 1, 2, decode_halves<widen_bf16>},
    integer_encoding<unpack_q8_0, 32, 34, 8, 32, false>("q8_0"),
    integer_encoding<unpack_nibble_block<false, false>, 32, 18, 4, 32, false>("q4_0"),
    integer_encoding<unpack_nibble_block<true, false>, 32, 20, 4, 32, true>("q4_1"),
    integer_encoding<unpack_nibble_block<false, true>, 32, 22, 5, 32, false>("q5_0"),
    integer_encoding<unpack_nibble_block<true, true>, 32, 24, 5, 32, true>("q5_1"),
    integer_encoding<unpack_nibble_superblock<false>, 256, 144, 4, 32, true>("q4_k"),
    integer_encoding<unpack_nibble_superblock<true>, 256, 176, 5, 32, true>("q5_k"),
    integer_encoding<unpack_q6_k, 256, 210, 6, 16, false>("q6_k"),
}};

// Drops the low bits, rounding to nearest and to even on a tie.
uint32_t round_off(uint32_t bits, uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

}  // namespace

float from_f16(uint16_t bits) { return widen_f16(bits); }
float from_bf16(uint16_t bits) { return widen_bf16(bits); }

uint16_t to_f16(float value) {
  const uint32_t sign = (load<uint32_t>(&value) >> 16U) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  if (magnitude >= 0x1p-14F) return sign | round_off(load<uint32_t>(&magnitude) - (112U << 23U), 13);
  const float aligned = magnitude + 0.5F;  // its last place is 2^-24, that of a subnormal f16
  return sign | (load<uint32_t>(&aligned) & 0x7FFU);
}

uint16_t to_bf16(float value) {
  const auto bits = load<uint32_t>(&value);
  return std::isnan(value) ? (bits >> 16U) | 0x40U : round_off(bits, 16);
}

Span<const Encoding> encodings() { return {table.data(), table.size()}; }

const Encoding* find_encoding(std::string_view name) {
  for (const Encoding& encoding : table) {
    if (encoding.name == name) return &encoding;
  }
  return nullptr;
}

}  // namespace engine::kit
