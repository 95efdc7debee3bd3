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

/// Floating-point weights are [column][row], with column c in stream c % 4. In bf16, row i shares a 32-bit word with
/// row i + lanes, so that a shift and a mask widen both vectors.
enum class FloatFormat { f32, f16, bf16 };
constexpr size_t float_format_count = 3;
constexpr size_t float_streams = 4;
constexpr size_t float_slab = 256;
/// From one token's slab to the next. The odd cache line keeps the tokens out of each other's cache sets.
constexpr size_t float_stride = float_slab + 16;

/// The columns that share an activation scale. One scale for 256 is too coarse for the outliers of trained models.
constexpr size_t run_size = 32;
constexpr size_t run_words = run_size / 4;
constexpr size_t integer_slab = 512;

/// Integer weights take as many bytes as in the file. They have a stream for each of their `bits` planes, with a u32
/// for each run and row, and a stream of block headers, in which every field is an array over the strip's rows:
///
///     f16 scale; f16 offset (if has_offset); u32 group_fields[field_words]
///
/// Word j of a run is its quants 4j to 4j + 3, a byte each. With 8 bits it is plane j, signed. Otherwise its low four
/// bits are nibble j % 2 of plane j / 2, and its other bits follow those of word j - 1 in the bytes of planes 4 and 5.
/// Without an offset the group fields are signed bytes, the scales. With one they are 6 bits wide, scales and then
/// offsets, five to a word, and the sixteenth is spread over the words' top two bits.
struct IntegerFormat {
  unsigned bits;
  unsigned block_size;
  unsigned group_size;
  bool has_offset;

  constexpr unsigned zero_point() const { return has_offset ? 0 : 1U << (bits - 1); }
  constexpr unsigned groups() const { return block_size / group_size; }
  constexpr unsigned field_words() const { return groups() == 1 ? 0 : has_offset ? 3 : groups() / 4; }

  // In bytes for each row of the strip.
  constexpr size_t fields_at() const { return has_offset ? 4 : 2; }
  constexpr size_t header_bytes() const { return fields_at() + size_t{4} * field_words(); }
  constexpr size_t block_bytes() const { return header_bytes() + block_size * bits / 8; }
};

constexpr IntegerFormat integer_formats[] = {
    {4, 32, 32, false}, {4, 32, 32, true},  {5, 32, 32, false}, {5, 32, 32, true},
    {8, 32, 32, false}, {4, 256, 32, true}, {5, 256, 32, true}, {6, 256, 16, false},
};
constexpr size_t integer_format_count = sizeof(integer_formats) / sizeof(IntegerFormat);

/// Where a strip starts.
struct Strip {
  std::byte* first;      ///< in the first stream
  size_t stream_stride;  ///< from there to the same place in the next stream
  size_t column_stride;  ///< floats: from a column to the next one of its stream
  std::byte* headers;    ///< integers
};

/// A strip of floats whose columns simply follow each other. Not for the kernels: see tier.cpp.
constexpr Strip plain_strip(std::byte* first, size_t column_bytes) {
  return {first, column_bytes, float_streams * column_bytes, nullptr};
}

/// A run of one token's activations in 8 bits.
struct QuantisedRun {
  int8_t quants[run_size];
  float scale;
  float sum;          ///< of scale * quants, for the weights' offsets
  int32_t starts[2];  ///< for each group, the partial sum that cancels the centre of unsigned weights
};
constexpr size_t slab_runs = integer_slab / run_size;

}  // namespace engine::cpu
