// Flash attention's inner step on tensor cores: a warp's 16 * row_tiles queries against `keys` keys, all in shared
// memory.
#pragma once

#include "cache.cuh"

// The sums of a value above 256 would outgrow the registers, so VALUE_SLICES blocks (blockIdx.y) each take a slice.
constexpr int slices = VALUE_SLICES, slice_size = value_size / slices, slice_stride = padded_head(slice_size);
constexpr int key_row = shared_row(key_size), value_row = shared_row(slice_size);

INLINE int slice_begin() { return slices == 1 ? 0 : blockIdx.y * slice_size; }

// `threads` threads copy `columns` of some rows of a page to shared memory, as f16. Rows from `present` on were never
// written, and become zeros.
template <int size, int columns, int rows, int threads>
INLINE void copy_rows(u16* target, const u8* source, int first_column, int present, int thread) {
  constexpr int pieces = columns / 8, row_bytes = cached_head_bytes(cache_format, size);
  UNROLL for (int first = 0; first < rows * pieces; first += threads) {
    const int i = first + thread, row = i / pieces, column = first_column + i % pieces * 8;
    if (first + threads > rows * pieces && i >= rows * pieces) break;
    u16* place = target + row * (columns + 8) + i % pieces * 8;
    const u8* stored = source + row * row_bytes;
    if constexpr (cache_format == CacheFormat::q8) {
      const uint2 quants = __ldcg(reinterpret_cast<const uint2*>(stored + column));
      const u16 step = __ldcg(reinterpret_cast<const u16*>(stored + padded_head(size)) + column / 32);
      Octet x;
      UNROLL for (int j = 0; j < 8; ++j) x.at[j] = static_cast<signed char>((j < 4 ? quants.x : quants.y) >> j % 4 * 8);
      *reinterpret_cast<uint4*>(place) = x.pack(row < present ? from_f16(step) : 0, false);
    } else {
      copy_16_or_zeros(place, stored + column * 2, row < present);
    }
  }
}

template <int rows, int threads>
INLINE void copy_keys(u16* target, const u8* source, int present, int thread) {
  copy_rows<key_size, key_stride, rows, threads>(target, source, 0, present, thread);
}

template <int rows, int threads>
INLINE void copy_values(u16* target, const u8* source, int present, int thread) {
  copy_rows<value_size, slice_stride, rows, threads>(target, source, slice_begin(), present, thread);
}

// Lane 4g + t holds rows g and g + 8 ("halves") of each tile, and of every eight columns 2t and 2t + 1.
template <int row_tiles, int keys>
struct WarpAttention {
  float sums[row_tiles][slice_stride / 8][4] = {};
  float scores[row_tiles][keys / 8][4];
  float tops[row_tiles][2];
  float totals[row_tiles][2] = {};  // this lane's share

  INLINE WarpAttention() { UNROLL for (int r = 0; r < row_tiles; ++r) tops[r][0] = tops[r][1] = -infinity(); }

  template <typename Action>
  INLINE void each_score(Action action) {
    UNROLL for (int r = 0; r < row_tiles; ++r) {
      UNROLL for (int n = 0; n < keys / 8; ++n) {
        UNROLL for (int i = 0; i < 4; ++i) action(scores[r][n][i], r, i / 2, n * 8 + lane_index() % 4 * 2 + i % 2);
      }
    }
  }

  INLINE void score(const AttentionParameters& p, const u16* queries, const u16* key_tile) {
    const int lane = lane_index();
    each_score([](float& score, int, int, int) { score = 0; });
    UNROLL for (int k = 0; k < key_stride; k += 16) {
      u32 a[row_tiles][4], b[4];
      UNROLL for (int r = 0; r < row_tiles; ++r) {
        load_matrices(a[r], queries + (r * 16 + lane % 16) * key_row + k + lane / 16 * 8);
      }
      UNROLL for (int n = 0; n < keys / 8; n += 2) {
        load_matrices(b, key_tile + (n * 8 + lane / 16 * 8 + lane % 8) * key_row + k + lane / 8 % 2 * 8);
        UNROLL for (int r = 0; r < row_tiles; ++r) {
          multiply_tiles(scores[r][n], a[r], b[0], b[1]);
          multiply_tiles(scores[r][n + 1], a[r], b[2], b[3]);
        }
      }
    }
    const float scale = p.scale * (SOFT_CAP ? 1 / p.soft_cap : log2_e);
    each_score([&](float& score, int, int, int) {
      score = SOFT_CAP ? p.soft_cap * log2_e * tanhf(score * scale) : score * scale;
    });
  }

  // Turns the scores into weights, and rescales what was summed under a lower top score.
  INLINE void weigh() {
    UNROLL for (int r = 0; r < row_tiles; ++r) {
      UNROLL for (int half = 0; half < 2; ++half) {
        float top = tops[r][half];
        UNROLL for (int n = 0; n < keys / 8; ++n) {
          top = fmaxf(top, fmaxf(scores[r][n][half * 2], scores[r][n][half * 2 + 1]));
        }
        top = warp_reduce<4>(top, Largest{});
        const float base = top == -infinity() ? 0 : top, old_share = fast_exp2(tops[r][half] - base);
        tops[r][half] = top;
        totals[r][half] *= old_share;
        UNROLL for (int i = half * 2; i < half * 2 + 2; ++i) {
          UNROLL for (int n = 0; n < keys / 8; ++n) {
            scores[r][n][i] = fast_exp2(scores[r][n][i] - base);
            totals[r][half] += scores[r][n][i];
          }
          UNROLL for (int n = 0; n < slice_stride / 8; ++n) sums[r][n][i] *= old_share;
        }
      }
    }
  }

  INLINE void accumulate(const u16* value_tile) {
    const int lane = lane_index();
    UNROLL for (int k = 0; k < keys / 8; k += 2) {
      u32 a[row_tiles][4], b[4];
      UNROLL for (int r = 0; r < row_tiles; ++r) {
        UNROLL for (int i = 0; i < 4; ++i) {
          a[r][i] = pack_f16(scores[r][k + i / 2][i % 2 * 2], scores[r][k + i / 2][i % 2 * 2 + 1]);
        }
      }
      UNROLL for (int n = 0; n < slice_stride / 8; n += 2) {
        load_matrices<true>(b, value_tile + (k * 8 + lane % 16) * value_row + n * 8 + lane / 16 * 8);
        UNROLL for (int r = 0; r < row_tiles; ++r) {
          multiply_tiles(sums[r][n], a[r], b[0], b[1]);
          multiply_tiles(sums[r][n + 1], a[r], b[2], b[3]);
        }
      }
    }
  }
};
