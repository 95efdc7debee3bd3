// Blocks whose quants are indices into 16 levels. IQ1 to IQ3 store a run of them as the number of a point in a
// codebook.
#include "blocks.hpp"
#include "codebooks.hpp"

namespace engine::kit::blocks {
namespace {

// The group scales of IQ1 to IQ3 are odd numbers.
int8_t odd(unsigned field) { return static_cast<int8_t>(2 * field + 1); }

unsigned nibble_at(const std::byte* nibbles, size_t index) {
  return load<uint8_t>(nibbles + index / 2) >> index % 2 * 4 & 15U;
}

// The eighth sign makes the number of negative ones even.
unsigned complete_signs(unsigned seven) {
  seven &= 127U;
  const unsigned parity = 0x6996U >> ((seven ^ seven >> 4U) & 15U) & 1U;
  return seven | parity << 7U;
}

// Writes eight quants from their magnitudes, of `bits` each, and their signs.
template <unsigned bits>
void set_octet(uint32_t magnitudes, unsigned signs, uint8_t* quants) {
  for (unsigned i = 0; i < 8; ++i) quants[i] = (magnitudes >> bits * i & ((1U << bits) - 1)) | (signs >> i & 1U) << 3U;
}

// The digits are -1, 0 and 1, and the whole octet is moved up or down by an eighth.
void set_iq1_octet(unsigned point, bool down, uint8_t* quants) {
  constexpr uint8_t moved[2][3] = {{13, 4, 6}, {14, 12, 5}};
  for (unsigned i = 0; i < 8; ++i) quants[i] = moved[down ? 1 : 0][iq1_points[point] >> 2 * i & 3U];
}

}  // namespace

// An exponent, 32 nibbles.
void unpack_mxfp4(const std::byte* block, IntegerBlock& out) {
  set_single_group(out, load<uint8_t>(block), 0);
  split_nibbles<16>(block + 1, out.quants);
}

// f16 scale, the pairs of high bits of eight scales, their low nibbles, eight groups of 32 nibbles.
void unpack_iq4_xs(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t group = 0; group < 8; ++group) {
    const unsigned high = load<uint16_t>(block + 2) >> 2 * group & 3U;
    out.group_scales[group] = static_cast<int8_t>(static_cast<int>(nibble_at(block + 4, group) | high << 4U) - 32);
    split_nibbles<16>(block + 8 + 16 * group, out.quants + 32 * group);
  }
}

// f16 scale, the low bytes of 64 points, their ninth bits, 256 signs, eight 4-bit scales.
void unpack_iq3_s(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t group = 0; group < 8; ++group) out.group_scales[group] = odd(nibble_at(block + 106, group));
  const auto ninth_bits = load<uint64_t>(block + 66);
  const auto point = [&](size_t i) -> uint32_t {
    return iq3_s_points[load<uint8_t>(block + 2 + i) | (ninth_bits >> i & 1U) << 8U];
  };
  for (size_t octet = 0; octet < 32; ++octet) {
    set_octet<3>(point(2 * octet) | point(2 * octet + 1) << 12U, load<uint8_t>(block + 74 + octet),
                 out.quants + 8 * octet);
  }
}

// f16 scale, 64 points, and for each group a word of four times seven signs and a 4-bit scale.
void unpack_iq3_xxs(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  const auto point = [&](size_t i) -> uint32_t { return iq3_xxs_points[load<uint8_t>(block + 2 + i)]; };
  for (size_t octet = 0; octet < 32; ++octet) {
    const auto word = load<uint32_t>(block + 66 + octet / 4 * 4);
    out.group_scales[octet / 4] = odd(word >> 28U);
    set_octet<3>(point(2 * octet) | point(2 * octet + 1) << 12U, complete_signs(word >> octet % 4 * 7),
                 out.quants + 8 * octet);
  }
}

// f16 scale, and for each group four points and a word as in IQ3_XXS.
void unpack_iq2_xxs(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t octet = 0; octet < 32; ++octet) {
    const std::byte* group = block + 2 + octet / 4 * 8;
    const auto word = load<uint32_t>(group + 4);
    out.group_scales[octet / 4] = odd(word >> 28U);
    set_octet<2>(iq2_xxs_points[load<uint8_t>(group + octet % 4)], complete_signs(word >> octet % 4 * 7),
                 out.quants + 8 * octet);
  }
}

// f16 scale, 32 times a 9-bit point under seven signs, sixteen 4-bit scales.
void unpack_iq2_xs(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t group = 0; group < 16; ++group) out.group_scales[group] = odd(nibble_at(block + 66, group));
  for (size_t octet = 0; octet < 32; ++octet) {
    const unsigned field = load<uint16_t>(block + 2 + 2 * octet);
    set_octet<2>(iq2_xs_points[field & 511U], complete_signs(field >> 9U), out.quants + 8 * octet);
  }
}

// f16 scale, the low bytes of 32 points, 256 signs, the points' pairs of high bits, sixteen 4-bit scales.
void unpack_iq2_s(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t group = 0; group < 16; ++group) out.group_scales[group] = odd(nibble_at(block + 74, group));
  const auto high_bits = load<uint64_t>(block + 66);
  for (size_t octet = 0; octet < 32; ++octet) {
    const size_t point = load<uint8_t>(block + 2 + octet) | (high_bits >> 2 * octet & 3U) << 8U;
    set_octet<2>(iq2_s_points[point], load<uint8_t>(block + 34 + octet), out.quants + 8 * octet);
  }
}

// f16 scale, the low bytes of 32 points, and for each group 16 bits: 3 high bits of each point, a scale of 3, and the
// direction of the move.
void unpack_iq1_s(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  for (size_t octet = 0; octet < 32; ++octet) {
    const unsigned field = load<uint16_t>(block + 34 + octet / 4 * 2);
    out.group_scales[octet / 4] = odd(field >> 12U & 7U);
    set_iq1_octet(load<uint8_t>(block + 2 + octet) | (field >> octet % 4 * 3 & 7U) << 8U, field >> 15U != 0,
                  out.quants + 8 * octet);
  }
}

// The low bytes of 32 points, a nibble for each with 3 high bits and the direction, and four times 16 bits: four 3-bit
// scales under a quarter of the f16 scale.
void unpack_iq1_m(const std::byte* block, IntegerBlock& out) {
  const auto fields = load<std::array<uint16_t, 4>>(block + 48);
  set_scale(out, fields[0] >> 12U | fields[1] >> 12U << 4U | fields[2] >> 12U << 8U | fields[3] >> 12U << 12U);
  for (size_t group = 0; group < 16; ++group) out.group_scales[group] = odd(fields[group / 4] >> group % 4 * 3 & 7U);
  for (size_t octet = 0; octet < 32; ++octet) {
    const unsigned high = nibble_at(block + 32, octet);
    set_iq1_octet(load<uint8_t>(block + octet) | (high & 7U) << 8U, high >= 8, out.quants + 8 * octet);
  }
}

// f16 scale, 16 signed scales, eight runs of 32 nibbles as in IQ4_XS.
void unpack_wide(const std::byte* block, IntegerBlock& out) {
  set_scale(out, load<uint16_t>(block));
  std::memcpy(out.group_scales, block + 2, 16);
  for (size_t run = 0; run < 8; ++run) split_nibbles<16>(block + 18 + 16 * run, out.quants + 32 * run);
}

}  // namespace engine::kit::blocks

namespace engine::kit {

Span<const uint16_t> iq3_s_codebook() { return {blocks::iq3_s_points, std::size(blocks::iq3_s_points)}; }

}  // namespace engine::kit
