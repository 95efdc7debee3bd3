// The forms that weights and caches take on the device. Plain C++ that the host and the kernels both compile.
#pragma once

namespace engine::kernels {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef __CUDACC__
template <typename T>
using Pointer = T*;
#else
template <typename T>
using Pointer = u64;
#endif

constexpr int warp_size = 32;

constexpr int divide_up(int amount, int unit) { return (amount + unit - 1) / unit; }
constexpr int round_up(int amount, int unit) { return divide_up(amount, unit) * unit; }

// ---- Weights. weights.cuh describes the layouts. ----

// clang-format off
enum class Format {
  f32, f16, bf16, q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q3_k, q4_k, q5_k, q6_k,
  iq4_nl, iq4_xs, mxfp4, iq3_s, iq2_wide, iq3_wide,
};
// clang-format on

// From `four_bit` on they are small integers under an f16 for each 256 weights, or under two if there are offsets.
enum class Scales {
  none,
  half,             // an f16 for each 32 weights
  half_and_offset,  // two
  exponent,         // a power of two for each 32
  four_bit,         // a 4-bit scale and offset for each 16
  six_bit,          // a 6-bit scale and offset for each 32
  odd_four_bit,     // 2n + 1 for each 32
  signed_six_bit,   // for each 32
  dense_six_bit,    // the same for each 16
  eight_bit,        // signed, for each 16
};

// What a stored quant stands for: itself, one of 16 values, or with its neighbours a point of a codebook.
enum class Levels { linear, iq4, fp4, iq2_wide, iq3_wide, codebook };

constexpr int line_bytes = 128;
constexpr int tile_rows = 16;
constexpr int tile_columns = 256;
constexpr int float_tile_columns = 64;

// Kernels take rows this many at a time, so each matrix and each expert is padded to it.
constexpr int batch_job_rows = 2 * tile_rows;

struct Layout {
  int bits;
  int zero_point;
  Scales scales;
  Levels levels = Levels::linear;

  constexpr bool tiled() const { return scales != Scales::none; }
  constexpr int columns() const { return tiled() ? tile_columns : float_tile_columns; }
  constexpr int quant_bytes() const { return tile_rows * columns() * bits / 8; }
  constexpr int tile_bytes() const {
    const int scale_bytes[] = {0, 256, 512, 128, 320, 256, 224, 128, 224, 288};
    return quant_bytes() + scale_bytes[static_cast<int>(scales)];
  }
};

constexpr Layout layout_of(Format format) {
  const Layout layouts[] = {
      {32, 0, Scales::none},
      {16, 0, Scales::none},
      {16, 0, Scales::none},
      {4, 8, Scales::half},
      {4, 0, Scales::half_and_offset},
      {5, 16, Scales::half},
      {5, 0, Scales::half_and_offset},
      {8, 128, Scales::half},
      {2, 0, Scales::four_bit},
      {3, 4, Scales::dense_six_bit},
      {4, 0, Scales::six_bit},
      {5, 0, Scales::six_bit},
      {6, 32, Scales::eight_bit},
      {4, 128, Scales::half, Levels::iq4},
      {4, 128, Scales::signed_six_bit, Levels::iq4},
      {4, 16, Scales::exponent, Levels::fp4},
      {3, 16, Scales::odd_four_bit, Levels::codebook},
      {4, 64, Scales::eight_bit, Levels::iq2_wide},
      {4, 128, Scales::eight_bit, Levels::iq3_wide},
  };
  return layouts[static_cast<int>(format)];
}

struct Matrix {
  Pointer<u8> data;
  Pointer<u32> codebook;  // for iq3_s: each point as four bytes, 16 plus a magnitude
  Format format;
  int rows;  // of one expert, if it is a stack of them
  int columns;
  int chunks;  // tiles across
  float gain;  // a power of two that brings every scale below 2^-9; see tile_products.cuh

  constexpr int padded_rows() const { return round_up(rows, batch_job_rows); }
};

// ---- Caches. cache.cuh describes a page, and convolution.cu and gated_delta.cu a slot. ----

enum class CacheFormat { f32, f16, q8 };

constexpr int page_tokens = 64;

constexpr int padded_head(int size) { return round_up(size, 16); }

constexpr int cached_head_bytes(CacheFormat format, int size) {
  if (format == CacheFormat::q8) return padded_head(size) + round_up(2 * divide_up(size, 32), 8);
  return padded_head(size) * (format == CacheFormat::f32 ? 4 : 2);
}

constexpr int padded_state_column(int key_size) { return round_up(key_size, 32); }

}  // namespace engine::kernels
