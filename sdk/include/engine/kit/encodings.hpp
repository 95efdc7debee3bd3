// The ways in which weights are stored, with GGUF's names and block layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <engine/kit/span.hpp>
#include <string_view>

namespace engine::kit {

float from_f16(uint16_t bits);
uint16_t to_f16(float value);
float from_bf16(uint16_t bits);
uint16_t to_bf16(float value);

/// One block of an integer encoding, in the form that all of them share, so that a backend can repack any of them
/// without knowing its bit layout. With g = i / group_size:
///
///     weight[i] = scale * group_scales[g] * (quants[i] - zero_point) + offset * group_offsets[g]
///
/// A block of one group has 1 for its group scale and group offset.
struct IntegerBlock {
  uint16_t scale;   ///< f16
  uint16_t offset;  ///< f16; 0 unless has_offset
  int8_t group_scales[16];
  uint8_t group_offsets[16];
  uint8_t quants[256];  ///< below 2^bits
};

struct Encoding {
  std::string_view name;
  uint32_t block_size;  ///< weights
  uint32_t block_bytes;
  void (*decode)(const std::byte* blocks, size_t block_count, float* weights);

  // The rest is zero for a floating-point encoding.
  void (*unpack)(const std::byte* block, IntegerBlock& unpacked);
  uint32_t bits;
  uint32_t group_size;
  uint32_t zero_point;
  bool has_offset;

  size_t row_bytes(size_t width) const { return width / block_size * block_bytes; }
};

Span<const Encoding> encodings();

/// Null if the kit has no decoder for it.
const Encoding* find_encoding(std::string_view name);

}  // namespace engine::kit
