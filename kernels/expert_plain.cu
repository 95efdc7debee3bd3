// The products of experts in f32 without tensor cores, a warp for each row and pick: gate (FORMAT_0) and up (FORMAT_1)
// if GATED, else down. It serves exact nodes, f32 weights and Volta.
#include "functions.cuh"
#include "weights.cuh"

KERNEL(128) expert_product(const __grid_constant__ ExpertProductParameters p) {
  begin_kernel();
  const Matrix& first = p.parts[0].weight;
  const int pick = blockIdx.x / p.row_blocks, row = blockIdx.x % p.row_blocks * 4 + threadIdx.x / warp_size;
  const int expert = p.choices.ids[pick];
  if (row >= first.rows || !names_expert(p.choices, expert)) return;

  const float* input = reinterpret_cast<const float*>(p.input) + u64(pick / p.picks_each) * first.columns;
  const int stored_row = expert * first.padded_rows() + row;
  float sums[2] = {};
  for (int column = lane_index() * 8; column < first.columns; column += warp_size * 8) {
    const Octet x = load_octet(input, column, first.columns);
    sums[0] += dot(read_weights<Format::FORMAT_0>(first, stored_row, column), x);
    if (GATED) sums[1] += dot(read_weights<Format::FORMAT_1>(p.parts[1].weight, stored_row, column), x);
  }
  UNROLL for (int i = 0; i < 1 + GATED; ++i) {
    sums[i] = warp_reduce(sums[i], Sum{}) + (GATED && p.parts[i].bias ? p.parts[i].bias[expert * first.rows + row] : 0);
  }
  if (lane_index() == 0)
    p.parts[0].output[u64(pick) * first.rows + row] = GATED ? apply(p.gating, sums[0], sums[1]) : sums[0];
}
