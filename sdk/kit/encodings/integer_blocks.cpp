// Blocks whose quants are evenly spaced integers. The loops have fixed lengths and work on local copies, so that the
// compiler vectorises them.
#include "blocks.hpp"

namespace engine::kit::blocks {
namespace {

// Bit i of the four bytes is the fifth bit of quant i.
void add_fifth_bits(const std::byte* bits, uint8_t* quants) {
  for (size_t i = 0; i < 4; ++i) {
    const uint64_t own_bit = (load<uint8_t>(bits + i) * 0x0101010101010101ULL) & 0x8040201008040201ULL;
    const uint64_t fifth = ((own_bit + 0x7F7F7F7F7F7F7F7FULL) >> 3U) & 0x1010101010101010ULL;
    const uint64_t eight_quants = load<uint64_t>(quants + 8 * i) | fifth;
    std::memcpy(quants + 8 * i, &eight_quants, 8);
  }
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

// Each half of the block is 32 bytes; quarter k of the half is in their bits 2k and 2k + 1.
void split_bit_pairs(const std::byte* packed, uint8_t* quants) {
  for (size_t half = 0; half < 2; ++half) {
    const auto octets = load<Octets<32>>(packed + 32 * half);
    for (size_t quarter = 0; quarter < 4; ++quarter) {
      for (size_t i = 0; i < 32; ++i) quants[128 * half + 32 * quarter + i] = octets[i] >> 2 * quarter & 3U;
    }
  }
}

// Each byte is a fraction of 256 whose first digits in base 3 are quants, `count` apart.
void split_trits(const std::byte* packed, size_t count, size_t digits, uint8_t* quants) {
  for (size_t i = 0; i < count; ++i) {
    unsigned fraction = load<uint8_t>(packed + i);
    for (size_t digit = 0; digit < digits; ++digit) {
      quants[digit * count + i] = fraction * 3 >> 8U;
      fraction = fraction * 3 & 255U;
    }
  }
}

// f16 scale, then 128 bits of quants in order.
template <unsigned bits>
void unpack_in_order(const std::byte* block, IntegerBlock& out) {
  set_single_group(out, load<uint16_t>(block), 0);
  const auto octets = load<Octets<16>>(block + 2);
  for (size_t i = 0; i < 128 / bits; ++i) out.quants[i] = octets[i * bits / 8] >> i * bits % 8 & ((1U << bits) - 1);
}

}  // namespace

void unpack_q1_0(const std::byte* block, IntegerBlock& out) { unpack_in_order<1>(block, out); }
void unpack_q2_0(const std::byte* block, IntegerBlock& out) { unpack_in_order<2>(block, out); }
void unpack_q4_0(const std::byte* block, IntegerBlock& out) { unpack_nibble_block<false, false>(block, out); }
void unpack_q4_1(const std::byte* block, IntegerBlock& out) { unpack_nibble_block<true, false>(block, out); }
void unpack_q5_0(const std::byte* block, IntegerBlock& out) { unpack_nibble_block<false, true>(block, out); }
void unpack_q5_1(const std::byte* block, IntegerBlock& out) { unpack_nibble_block<true, true>(block, out); }
void unpack_q4_k(const std::byte* block, IntegerBlock& out) { unpack_nibble_superblock<false>(block, out); }
void unpack_q5_k(const std::byte* block, IntegerBlock& out) { unpack_nibble_superblock<true>(block, out); }

// f16 scale, 32 signed bytes.
void unpack_q8_0(const std::byte* block, IntegerBlock& out) {
  const auto octets = load<Octets<32>>(block + 2);
  set_single_group(out, load<uint16_t>(block), 0);
  for (size_t i = 0; i < 32; ++i) out.quants[i] = octets[i] ^ 0x80U;
}

// 16 bytes of a 4-bit scale under a 4-bit minimum, 256 pairs of bits, f16 scale, f16 minimum.
void unpack_q2_k(const std::byte* block, IntegerBlock& out) {
  out.scale = load<uint16_t>(block + 80);
  out.offset = load<uint16_t>(block + 82) ^ 0x8000U;  // the minimum is subtracted
  const auto fields = load<Octets<16>>(block);
  for (size_t group = 0; group < 16; ++group) {
    out.group_scales[group] = static_cast<int8_t>(fields[group] & 15U);
    out.group_offsets[group] = fields[group] >> 4U;
  }
  split_bit_pairs(block + 16, out.quants);
}

// 256 third bits, 256 pairs of bits, the low nibbles of 16 scales, their pairs of high bits, f16 scale.
void unpack_q3_k(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block + 108));
  const auto fields = load<Octets<12>>(block + 96);
  for (size_t group = 0; group < 16; ++group) {
    const int low = fields[group % 8] >> group / 8 * 4 & 15;
    const int high = fields[8 + group % 4] >> group / 4 * 2 & 3;
    out.group_scales[group] = static_cast<int8_t>(low + 16 * high - 32);
  }
  split_bit_pairs(block + 32, out.quants);
  const auto third = load<Octets<32>>(block);
  for (size_t run = 0; run < 8; ++run) {
    const uint8_t bit = 1U << run;
    for (size_t i = 0; i < 32; ++i) out.quants[32 * run + i] |= (third[i] & bit) != 0 ? 4 : 0;
  }
}

// 256 nibbles, 256 pairs of high bits, 16 signed scales, f16 scale.
void unpack_q6_k(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block + 208));
  std::memcpy(out.group_scales, block + 192, 16);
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

// 32 and 16 bytes of five trits, 4 bytes of four, f16 scale.
void unpack_tq1_0(const std::byte* block, IntegerBlock& out) {
  set_single_group(out, load<uint16_t>(block + 52), 0);
  split_trits(block, 32, 5, out.quants);
  split_trits(block + 32, 16, 5, out.quants + 160);
  split_trits(block + 48, 4, 4, out.quants + 240);
}

// 256 pairs of bits, f16 scale.
void unpack_tq2_0(const std::byte* block, IntegerBlock& out) {
  set_single_group(out, load<uint16_t>(block + 64), 0);
  split_bit_pairs(block, out.quants);
}

}  // namespace engine::kit::blocks
