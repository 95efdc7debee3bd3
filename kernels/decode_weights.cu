// The kernels that read weights of FORMAT exactly, through read_weights.
#include "weights.cuh"

constexpr Format format = Format::FORMAT;

// A block a token.
KERNEL(1024) embed(const EmbedParameters p) {
  begin_kernel();
  const int id = p.ids[blockIdx.x], width = p.table.columns;
  float* row = p.output + u64(blockIdx.x) * width;
  for (int column = threadIdx.x * 8; column < width; column += blockDim.x * 8) {
    const Octet weights = id >= 0 && id < p.table.rows ? read_weights<format>(p.table, id, column) : Octet{};
    UNROLL for (int i = 0; i < 8; ++i) {
      if (column + i < width) row[column + i] = weights.at[i];
    }
  }
}

// Writes 16 x 256 weights a block as row-major 16-bit floats for cuBLAS. Bound by those writes.
KERNEL(128) expand(const ExpandParameters p) {
  constexpr int tile_width = layout_of(format).columns();
  const int width = p.weight.chunks * tile_width, across = divide_up(width, tile_columns);
  const int column = blockIdx.x % across * tile_columns + lane_index() * 8;
  if (column >= width) return;
  UNROLL for (int i = 0; i < 4; ++i) {
    const int row = blockIdx.x / across * tile_rows + threadIdx.x / warp_size * 2 + i / 2 + i % 2 * 8;
    __stcs(reinterpret_cast<uint4*>(p.output + u64(row) * width + column),
           read_weights<format>(p.weight, p.first_row + row, column).pack(1, p.bf16));
  }
}

// A product in f32 without tensor cores: a warp takes a row and a few tokens. It serves exact nodes, f32 weights,
// Volta.
KERNEL(128) plain_product(const PlainProductParameters p) {
  begin_kernel();
  const int row = blockIdx.x * 4 + threadIdx.x / warp_size, width = p.weight.columns;
  if (row >= p.weight.rows) return;
  for (int first = blockIdx.y * plain_product_tokens; first < p.tokens; first += gridDim.y * plain_product_tokens) {
    float sums[plain_product_tokens] = {};
    for (int column = lane_index() * 8; column < width; column += warp_size * 8) {
      const Octet weights = read_weights<format>(p.weight, row, column);
      UNROLL for (int t = 0; t < plain_product_tokens; ++t) {
        if (first + t >= p.tokens) break;
        const Octet x = load_octet(p.input + u64(first + t) * width, column, width);
        UNROLL for (int i = 0; i < 8; ++i) sums[t] += weights.at[i] * x.at[i];
      }
    }
    UNROLL for (int t = 0; t < plain_product_tokens; ++t) {
      const float sum = warp_reduce(sums[t], Sum{});
      if (lane_index() == 0 && first + t < p.tokens) p.output[u64(first + t) * p.weight.rows + row] = sum;
    }
  }
}
