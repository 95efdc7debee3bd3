// The ways in which weights are stored, with GGUF's names and block layouts.
//
// A backend need not take them all: the host widens what is declined, without loss, to an encoding that is not. Two are
// in no file and serve only for that, `iq2_wide` and `iq3_wide`; docs/ops.md gives their layout.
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
///     weight[i] = unit * scale * group_scales[g] * level(quants[i]) + offset * group_offsets[g]
///
/// A block of one group has 1 for its group scale and group offset.
struct IntegerBlock {
  uint16_t scale;   ///< f16, unless exponent_scale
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

  // The rest means nothing for a floating-point encoding, `nvfp4` among them; its `unpack` is null.
  void (*unpack)(const std::byte* block, IntegerBlock& unpacked);
  uint32_t bits;
  uint32_t group_size;
  uint32_t zero_point;
  bool has_offset;
  /// The bits that hold a group scale or offset: signed for q3_k, q6_k, iq4_xs and the wide ones. 0 for one group.
  uint32_t group_scale_bits = 0;
  /// If not null, a quant is an index into these 16 values.
  const int8_t* levels = nullptr;
  float unit = 1;               ///< a power of two
  bool exponent_scale = false;  ///< the scale is a byte e, and stands for 2^(e - 128)

  int level(uint8_t quant) const { return levels != nullptr ? levels[quant] : quant - static_cast<int>(zero_point); }
  size_t row_bytes(size_t width) const { return width / block_size * block_bytes; }
};

Span<const Encoding> encodings();

/// Null if the kit has no decoder for it.
const Encoding* find_encoding(std::string_view name);

/// For kernels that read iq3_s as it is stored: 512 points, each four digits of 3 bits, the first weight lowest. Digit
/// d is the magnitude 2d + 1.
Span<const uint16_t> iq3_s_codebook();

}  // namespace engine::kit
