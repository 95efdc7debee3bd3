// The products of experts for several tokens: gate and up together if GATED, else down. Bound by reading the weights
// with few tokens, and by the tensor cores with many.
//
// A block takes one group of up to 8 * TOKEN_TILES picks of one expert, and gathers their rows into shared memory a
// chunk at a time. Each of its warps takes 16 rows of gate and of up, or 32 of down, over the whole width.
#include "tile_products.cuh"

constexpr bool gated = GATED;
constexpr int token_tiles = TOKEN_TILES, block_tokens = 8 * token_tiles;
constexpr int warp_rows = gated ? tile_rows : 2 * tile_rows;
constexpr int token_units = staged_token_units(tiled), token_pieces = chunk_columns / 8;
using Ring = TileRing<2>;

KERNEL(batch_product_warps* warp_size, token_tiles == 1 ? 2 : 1)
expert_product(const __grid_constant__ ExpertProductParameters p) {
  extern __shared__ __align__(128) u8 shared[];
  __shared__ u64 barriers[batch_product_warps][product_stages];
  __shared__ int picks[block_tokens], input_rows[block_tokens];
  __shared__ float token_scales[block_tokens];
  begin_kernel();
  const ExpertGroup group = p.groups[blockIdx.x / p.row_blocks];
  if (group.count == 0) return;

  // A warp with no rows of its own repeats the first ones, so that it still meets every barrier.
  const Matrix &first = p.parts[0].weight, &second = p.parts[1].weight;
  const int lane = lane_index(), warp = warp_index(), warps = blockDim.x / warp_size, chunks = first.chunks;
  const int first_row = (blockIdx.x % p.row_blocks * warps + warp) * warp_rows;
  const int stored_row = group.expert * first.padded_rows() + (first_row < first.rows ? first_row : 0);
  const u8* first_band = band_at<format_0>(first, stored_row, chunks);
  const u8* second_band = band_at<format_1>(second, stored_row + (gated ? 0 : tile_rows), chunks);
  Ring ring(shared + warp * Ring::bytes, barriers[warp]);
  const auto fetch_weights = [&](int chunk) {
    if (chunk < chunks) ring.request<format_0, format_1>(first_band, second_band, chunk, chunks);
    ring.commit();
  };

  uint4* staged = reinterpret_cast<uint4*>(shared + warps * Ring::bytes);
  const auto fetch_tokens = [&](int chunk) {
    uint4* target = staged + chunk % 2 * block_tokens * token_units;
    for (int i = threadIdx.x; chunk < chunks && i < block_tokens * token_pieces; i += blockDim.x) {
      const int token = i / token_pieces, piece = i % token_pieces;
      copy_16(
          target + token * token_units + piece + piece / 8,
          reinterpret_cast<const uint4*>(p.input) + (u64(input_rows[token]) * chunks + chunk) * token_pieces + piece);
    }
    commit_copies();
  };

  fetch_weights(0);
  if (threadIdx.x < block_tokens) {
    const int pick = p.order[group.first + min(int(threadIdx.x), group.count - 1)];
    picks[threadIdx.x] = pick;
    input_rows[threadIdx.x] = pick / p.picks_each;
  }
  __syncthreads();
  fetch_tokens(0);
  fetch_weights(1);
  if (threadIdx.x < block_tokens) token_scales[threadIdx.x] = bf16 ? 1 : p.token_scales[input_rows[threadIdx.x]];

  float sums[2][token_tiles][4] = {};
  const uint4* own = staged + lane / 4 * token_units + lane % 4 * (tiled ? 9 : 1);
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk) {
    if constexpr (bulk) wait_for_copies<0>();  // otherwise the ring's wait covers the tokens too
    const u8* stage = ring.front();
    __syncthreads();
    fetch_tokens(chunk + 1);
    multiply_bands<format_0, format_1>(
        stage, first, second, {own + chunk % 2 * block_tokens * token_units, tiled ? 1 : 4, 8 * token_units}, sums);
    __syncwarp();
    fetch_weights(chunk + product_stages);
  }

  const float gains[] = {inverse_power_of_two(first.gain), inverse_power_of_two(second.gain)};
  UNROLL for (int half = 0; half < 2; ++half) {
    const int row = first_row + half * 8 + lane / 4;
    const auto bias = [&](const Part& part) {
      return gated && part.bias && row < first.rows ? part.bias[group.expert * first.rows + row] : 0;
    };
    const float biases[] = {bias(p.parts[0]), bias(p.parts[1])};
    UNROLL for (int i = 0; i < 2 * token_tiles; ++i) {
      const int token = i / 2 * 8 + lane % 4 * 2 + i % 2;
      if (token >= group.count || row >= first.rows) continue;
      const auto value = [&](int band) {
        return sums[band][i / 2][half * 2 + i % 2] * gains[band] * token_scales[token] + biases[band];
      };
      float* output = p.parts[0].output + u64(picks[token]) * first.rows + row;
      *output = gated ? apply(p.gating, value(0), value(1)) : value(0);
      if (!gated && row + tile_rows < first.rows) output[tile_rows] = value(1);
    }
  }
}
