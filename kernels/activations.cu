// What comes before and after a product of several tokens. Bound by memory traffic.
#include "functions.cuh"

// Puts a token's row through its norm and into 16 bits, a block a token. Fragment order is [8 tokens][32
// columns][lane], so that a warp reads its right operands as 512 bytes in a row.
KERNEL(1024) narrow(const NarrowParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  prefetch_weight(p.leading.input);
  prefetch_weight(p.input);
  begin_kernel();
  const int token = blockIdx.x, width = p.input.width, octets = p.padded_width / 8;
  if (p.leading.output) {
    normalize_row(p.leading, token);
    __syncthreads();
  }
  const float* row = p.input.data + u64(token) * width;
  const RowStatistics statistics = measure_row(row, width, p.input.norm);
  const float lacking = p.scaled ? p.token_scales[token] : 1;
  const auto octet_at = [&](int column) {
    Octet x = load_octet(row, column, width);
    if (!p.up) return normalize_octet(x, column, p.input, statistics);
    const Octet up = load_octet(p.up + u64(token) * width, column, width);
    UNROLL for (int i = 0; i < 8; ++i) {
      x.at[i] = column + i < width ? apply(p.function, x.at[i] * lacking) * (up.at[i] * lacking) : 0;
    }
    return x;
  };
  const auto place_of = [&](int octet) {
    if (p.order == Order::rows) return u64(token) * octets + octet;
    const int position = p.order == Order::tile_fragments ? octet / 32 * 32 + octet % 8 * 4 + octet % 32 / 8 : octet;
    return u64(token / 8) * 8 * octets + position / 4 * warp_size + token % 8 * 4 + position % 4;
  };

  // Most rows fit f16 as they are, so a row is written unscaled, and once more if it turns out not to.
  float scale = 1;
#pragma unroll 1
  for (bool last_pass = p.bf16;; last_pass = true) {
    float largest = 0;
    for (int octet = threadIdx.x; octet < octets; octet += blockDim.x) {
      const Octet x = octet_at(octet * 8);
      largest = fmaxf(largest, largest_magnitude(x));
      reinterpret_cast<uint4*>(p.output)[place_of(octet)] = x.pack(inverse_power_of_two(scale), p.bf16);
    }
    if (last_pass) break;
    largest = block_reduce(largest, Largest{});
    if (fits_f16(largest)) break;
    scale = f16_scale(largest);
  }
  if (!p.bf16 && threadIdx.x == 0) p.token_scales[token] = scale;
}

// Completes a bare product: scales, bias, and the activation, gate, factor or residual. blockIdx.x is the token.
KERNEL(256) finish(const FinishParameters p) {
  begin_kernel();
  const int token = blockIdx.x, column = (blockIdx.y * blockDim.x + threadIdx.x) * 8;
  if (column >= p.width || (p.finish == Finish::store && !p.bias && p.token_scales[token] == 1)) return;
  const auto operand = [&](Octet x, const float* scales, const float* bias) {
    const Octet addend = bias ? load_octet(bias, column, p.width) : Octet{};
    const float scale = scales ? scales[token] : 1;
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] = x.at[i] * scale + addend.at[i];
    return x;
  };
  float* row = p.values + u64(token) * p.width;
  Octet x = operand(load_octet(row, column, p.width), p.token_scales, p.bias), other = {};
  if (p.other) {
    // A slice of wider rows need not be aligned.
    const float* other_row = p.other + u64(token) * p.other_stride;
    other =
        p.other_stride == p.width ? load_octet(other_row, column, p.width) : load_unaligned(other_row, column, p.width);
    other = operand(other, p.other_token_scales, p.other_bias);
  }
  UNROLL for (int i = 0; i < 8; ++i) {
    const float value = apply(p.function, x.at[i]);
    x.at[i] = p.finish == Finish::gate || p.finish == Finish::multiply ? value * other.at[i] : value + other.at[i];
  }
  store_octet(row, column, p.width, x);
}
