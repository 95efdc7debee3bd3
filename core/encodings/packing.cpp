// The layouts are described where the kit unpacks them.
#include "core/encodings/packing.hpp"

#include <array>
#include <cstring>

#include "core/base/error.hpp"

namespace engine::encodings {
namespace {

using kit::IntegerBlock;

template <typename T>
void store(std::byte* place, const T& value) {
  std::memcpy(place, &value, sizeof value);
}

// Stores `count` bytes, each a function of its index. The local copy lets the compiler vectorise.
template <size_t count, typename Byte>
void store_each(std::byte* place, const Byte& byte_at) {
  std::array<uint8_t, count> bytes;
  for (size_t i = 0; i < count; ++i) bytes[i] = byte_at(i);
  store(place, bytes);
}

template <size_t count>
void join_nibbles(const uint8_t* quants, std::byte* out) {
  store_each<count>(out, [&](size_t i) { return (quants[i] & 15U) | quants[count + i] << 4U; });
}

// Two bits of each of 128 quants, from bit `shift` on.
void join_bit_pairs(const uint8_t* quants, unsigned shift, std::byte* out) {
  const auto pair = [&](size_t i) { return quants[i] >> shift & 3U; };
  store_each<32>(out, [&](size_t i) { return pair(i) | pair(32 + i) << 2U | pair(64 + i) << 4U | pair(96 + i) << 6U; });
}

void pack_q8_0(const IntegerBlock& block, std::byte* out) {
  store(out, block.scale);
  store_each<32>(out + 2, [&](size_t i) { return block.quants[i] ^ 0x80U; });
}

void pack_q4_0(const IntegerBlock& block, std::byte* out) {
  store(out, block.scale);
  join_nibbles<16>(block.quants, out + 2);
}

void pack_q2_k(const IntegerBlock& block, std::byte* out) {
  store_each<16>(out, [&](size_t group) { return block.group_scales[group] | block.group_offsets[group] << 4U; });
  for (size_t half = 0; half < 2; ++half) join_bit_pairs(block.quants + 128 * half, 0, out + 16 + 32 * half);
  store(out + 80, block.scale);
  store<uint16_t>(out + 82, block.offset ^ 0x8000U);
}

void pack_q4_k(const IntegerBlock& block, std::byte* out) {
  store(out, block.scale);
  store<uint16_t>(out + 2, block.offset ^ 0x8000U);
  const int8_t* scales = block.group_scales;
  const uint8_t* offsets = block.group_offsets;
  store_each<4>(out + 4, [&](size_t i) { return scales[i] | scales[4 + i] >> 4 << 6; });
  store_each<4>(out + 8, [&](size_t i) { return offsets[i] | offsets[4 + i] >> 4 << 6; });
  store_each<4>(out + 12, [&](size_t i) { return (scales[4 + i] & 15) | offsets[4 + i] << 4; });
  for (size_t pair = 0; pair < 4; ++pair) join_nibbles<32>(block.quants + 64 * pair, out + 16 + 32 * pair);
}

void pack_q6_k(const IntegerBlock& block, std::byte* out) {
  for (size_t half = 0; half < 2; ++half) {
    join_nibbles<64>(block.quants + 128 * half, out + 64 * half);
    join_bit_pairs(block.quants + 128 * half, 4, out + 128 + 32 * half);
  }
  store(out + 192, block.group_scales);
  store(out + 208, block.scale);
}

void pack_wide(const IntegerBlock& block, std::byte* out) {
  store(out, block.scale);
  store(out + 2, block.group_scales);
  for (size_t run = 0; run < 8; ++run) join_nibbles<16>(block.quants + 32 * run, out + 18 + 16 * run);
}

}  // namespace

Pack packer_of(const kit::Encoding& encoding) {
  if (encoding.name == "q8_0") return pack_q8_0;
  if (encoding.name == "q4_0") return pack_q4_0;
  if (encoding.name == "q2_k") return pack_q2_k;
  if (encoding.name == "q4_k") return pack_q4_k;
  if (encoding.name == "q6_k") return pack_q6_k;
  if (encoding.name.ends_with("_wide")) return pack_wide;
  fail("weights cannot be written as {}", encoding.name);
}

}  // namespace engine::encodings
