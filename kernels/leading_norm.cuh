// The norm block that makes one token's input, scale * (residual + rms_norm(row)), worked out by every block of the
// product that reads it. A kernel of its own for that row would take as long as a small product.
#pragma once

#include "functions.cuh"

// A warp takes every `warps`th span of 256 columns, and keeps its first one in registers.
template <int width, int warps>
class LeadingNorm {
 public:
  INLINE explicit LeadingNorm(const NormParameters& p) : p_(p), weight_(load_weight(first_column())) {}

  // By the whole block, once the row exists.
  INLINE void measure() {
    row_ = load_octet(p_.input.data, first_column(), width);
    residual_ = load_octet(p_.residual, first_column(), width);
    float squares = dot(row_, row_);
    UNROLL for (int skipped = stride; skipped < width; skipped += stride) {
      const Octet x = load_octet(p_.input.data, first_column() + skipped, width);
      squares += dot(x, x);
    }
    factor_ = rsqrtf(block_reduce(squares, Sum{}) * (1.f / width) + p_.input.norm.epsilon);
  }

  // Later kernels read the result too. The last block stores it, as that one always has work.
  INLINE Octet octet_at(int column) {
    if (width > stride && column >= stride) {
      row_ = load_octet(p_.input.data, column, width);
      residual_ = load_octet(p_.residual, column, width);
      weight_ = load_weight(column);
    }
    Octet x;
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] = p_.scale * (residual_.at[i] + row_.at[i] * factor_ * weight_.at[i]);
    if (blockIdx.x == gridDim.x - 1 && column < width) store_octet(p_.output, column, width, x);
    return x;
  }

 private:
  static constexpr int stride = warps * tile_columns;

  static INLINE int first_column() { return threadIdx.x * 8; }
  INLINE Octet load_weight(int column) const { return load_norm_weight(p_.input.norm, column, width); }

  const NormParameters& p_;
  Octet weight_, row_, residual_;
  float factor_;
};
