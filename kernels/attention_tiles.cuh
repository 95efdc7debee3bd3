// Flash attention's inner step on tensor cores: a warp's 16 * row_tiles queries against `keys` keys, all in shared
// memory.
#pragma once

#include "cache.cuh"

constexpr int key_row = shared_row(key_size), value_row = shared_row(value_size);

// `threads` threads copy rows of a page to shared memory. Rows from `present` on were never written, and become zeros.
template <int stride, int rows, int threads>
INLINE void copy_rows(u16* target, const u16* source, int present, int thread) {
  constexpr int pieces = stride / 8;
  UNROLL for (int first = 0; first < rows * pieces; first += threads) {
    const int i = first + thread, row = i / pieces;
    if (first + threads <= rows * pieces || i < rows * pieces) {
      copy_16_or_zeros(target + row * (stride + 8) + i % pieces * 8, source + i * 8, row < present);
    }
  }
}

INLINE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Lane 4g + t holds rows g and g + 8 ("halves") of each tile, and of every eight columns 2t and 2t + 1.
template <int row_tiles, int keys>
struct WarpAttention {
  float sums[row_tiles][value_stride / 8][4] = {};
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
          UNROLL for (int n = 0; n < value_stride / 8; ++n) sums[r][n][i] *= old_share;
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
      UNROLL for (int n = 0; n < value_stride / 8; n += 2) {
        load_matrices<true>(b, value_tile + (k * 8 + lane % 16) * value_row + n * 8 + lane / 16 * 8);
        UNROLL for (int r = 0; r < row_tiles; ++r) {
          multiply_tiles(sums[r][n], a[r], b[0], b[1]);
          multiply_tiles(sums[r][n + 1], a[r], b[2], b[3]);
        }
      }
    }
  }
};
