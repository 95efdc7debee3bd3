// How weights and activations lie in memory, for every instruction set.
//
// A strip is two vectors' worth of weight rows, interleaved so that each lane works on a row of its own and no sum ever
// runs across lanes. A slab is a run of columns short enough for a strip of it to stay in the L1 cache.
//
// A strip is dealt out over several streams that lie far apart. A core's prefetcher runs only so far ahead in each, and
// four streams gave a Zen 3 core half as much bandwidth again as one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace engine::cpu {

/// The floats in a row of sums, and so the weight rows that one job multiplies. A multiple of every strip.
constexpr size_t band_rows = 64;

/// Floating-point weights are [column][row], with column c in stream c % 4. In bf16 a pair of columns stands for one,
/// and shares a 32-bit word. Only caches hold i8, and keep its scales apart.
enum class FloatFormat { f32, f16, bf16, i8 };
constexpr size_t float_format_count = 4;
constexpr size_t float_streams = 4;
constexpr size_t float_slab = 256;
/// From one token's slab to the next. The odd cache line keeps the tokens out of each other's cache sets.
constexpr size_t float_stride = float_slab + 16;

/// The columns that share an activation scale. One scale for 256 is too coarse for the outliers of trained models.
constexpr size_t run_size = 32;
constexpr size_t run_words = run_size / 4;
constexpr size_t integer_slab = 512;

/// What a quant stands for: itself, or one of 16 levels, which fit 5 signed bits or need a whole byte.
enum class Levels { own, small, large };

/// Integer weights have a stream for each of their `bits` planes, with a u32 for each run and row, and a stream of
/// block headers, in which every field is an array over the strip's rows:
///
///     u32 fields[field_words]; u16 last_fields (if 16 bits are left); f16 scale, or u8 exponent; f16 offset (if any)
///
/// The fields are one string of bits: the groups' scales and then their offsets, or else signed scales alone.
///
/// Word j of a run is its quants 4j to 4j + 3, a byte each. With 8 bits it is plane j, signed. Otherwise its low bits
/// follow those of word j - 1 in the bytes of the first planes, and its high bits likewise in the others.
struct IntegerFormat {
  unsigned bits;
  unsigned block_size;
  unsigned group_size;
  bool has_offset;
  unsigned field_bits = 0;
  Levels levels = Levels::own;
  bool exponent_scale = false;

  constexpr unsigned zero_point() const { return has_offset || levels != Levels::own ? 0 : 1U << (bits - 1); }
  constexpr unsigned low_bits() const { return bits < 4 ? 2 : 4; }
  constexpr unsigned groups() const { return block_size / group_size; }
  constexpr unsigned fields() const { return groups() == 1 ? 0 : groups() * (has_offset ? 2 : 1); }
  constexpr unsigned field_words() const { return fields() * field_bits / 32; }

  // In bytes for each row of the strip.
  constexpr size_t scale_at() const { return fields() * field_bits / 8; }
  constexpr size_t header_bytes() const { return scale_at() + (exponent_scale ? 1 : has_offset ? 4 : 2); }
  constexpr size_t block_bytes() const { return header_bytes() + block_size * bits / 8; }
};

constexpr IntegerFormat integer_formats[] = {
    {4, 32, 32, false},                          // q4_0
    {4, 32, 32, true},                           // q4_1
    {5, 32, 32, false},                          // q5_0
    {5, 32, 32, true},                           // q5_1
    {8, 32, 32, false},                          // q8_0
    {2, 256, 16, true, 4},                       // q2_k
    {3, 256, 16, false, 6},                      // q3_k
    {4, 256, 32, true, 6},                       // q4_k
    {5, 256, 32, true, 6},                       // q5_k
    {6, 256, 16, false, 8},                      // q6_k
    {4, 32, 32, false, 0, Levels::small, true},  // mxfp4
    {4, 32, 32, false, 0, Levels::large},        // iq4_nl
    {4, 256, 32, false, 6, Levels::small},       // iq3_s, with its codebook looked up
    {4, 256, 32, false, 6, Levels::large},       // iq4_xs
    {4, 256, 16, false, 8, Levels::large},       // iq2_wide and iq3_wide
};
constexpr size_t integer_format_count = sizeof(integer_formats) / sizeof(IntegerFormat);

/// Where a strip starts.
struct Strip {
  std::byte* first;      ///< in the first stream
  size_t stream_stride;  ///< from there to the same place in the next stream
  size_t column_stride;  ///< floats: from a column to the next one of its stream
  std::byte* headers;    ///< integers
  const int8_t* levels;  ///< for quants that are indices
  float unit;            ///< of the levels
};

/// A strip of floats whose columns simply follow each other. Not for the kernels: see kernels.hpp.
constexpr Strip plain_strip(std::byte* first, size_t column_bytes) {
  return {first, column_bytes, float_streams * column_bytes};
}

/// A run of one token's activations in 8 bits.
struct QuantisedRun {
  int8_t quants[run_size];
  float scale;
  // For each group of the weights:
  float sums[2];      ///< of the quants, for their offsets
  int32_t starts[2];  ///< the partial sum that cancels their centre
};
constexpr size_t slab_runs = integer_slab / run_size;

}  // namespace engine::cpu
