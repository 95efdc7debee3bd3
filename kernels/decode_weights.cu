// The kernels that read weights of FORMAT exactly, through read_weights.
#include "functions.cuh"
#include "weights.cuh"

constexpr Format format = Format::FORMAT;

// A block a token.
KERNEL(1024) embed(const EmbedParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  begin_kernel();
  const int id = p.ids[blockIdx.x], width = p.table.columns;
  float* row = p.output + u64(blockIdx.x) * width;
  for (int column = threadIdx.x * 8; column < width; column += blockDim.x * 8) {
    const Octet weights = id >= 0 && id < p.table.rows ? read_weights<format>(p.table, id, column) : Octet{};
    store_octet(row, column, width, weights);
  }
}

// Writes 16 x 256 weights a block as row-major 16-bit floats for cuBLAS. Bound by those writes. Kernels do not overlap
// in such a step, so it need not wait.
KERNEL(128) expand(const ExpandParameters p) {
  constexpr int tile_width = layout_of(format).columns();
  const int width = p.weight.chunks * tile_width, across = divide_up(width, tile_columns);
  const int column = blockIdx.x % across * tile_columns + lane_index() * 8;
  if (column >= width) return;
  UNROLL for (int i = 0; i < 4; ++i) {
    const int row = blockIdx.x / across * tile_rows + threadIdx.x / warp_size * 2 + i / 2 + i % 2 * 8;
    __stcs(reinterpret_cast<uint4*>(p.output + u64(row) * width + column),
           read_weights<format>(p.weight, p.first_row + row, column).pack(p.factor, p.bf16));
  }
}

// The two products in f32, without tensor cores, serve exact nodes such as routers, f32 weights, and Volta.

// For a few tokens, with their RMS norm: a block takes one row, and has its first weights before the tokens exist.
KERNEL(256) multiply_row(const __grid_constant__ PlainProductParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  __shared__ float partials[2 * plain_row_tokens][8];
  const int row = blockIdx.x, width = p.input.width, first = blockIdx.y * plain_row_tokens;
  const auto weights_at = [&](int column) {
    if (column >= width) return Octet{};
    Octet weights = read_weights<format>(p.part.weight, row, column);
    if (!p.input.norm.weight) return weights;
    const Octet norm = load_octet(p.input.norm.weight, column, width);
    UNROLL for (int i = 0; i < 8; ++i) weights.at[i] *= norm.at[i];
    return weights;
  };
  let_next_kernel_start();
  Octet weights = weights_at(threadIdx.x * 8);
  const float bias = p.part.bias ? p.part.bias[row] : 0;
  wait_for_earlier_kernels();

  float sums[2 * plain_row_tokens] = {};  // for each token the product and the sum of squares
  for (int column = threadIdx.x * 8; column < width; column += blockDim.x * 8) {
    UNROLL for (int t = 0; t < plain_row_tokens; ++t) {
      const Octet x = first + t < p.tokens ? load_octet(p.input.data + u64(first + t) * width, column, width) : Octet{};
      sums[2 * t] += dot(weights, x);
      sums[2 * t + 1] += dot(x, x);
    }
    weights = weights_at(column + blockDim.x * 8);
  }
  UNROLL for (int i = 0; i < 2 * plain_row_tokens; ++i) {
    const float sum = warp_reduce(sums[i], Sum{});
    if (lane_index() == 0) partials[i][threadIdx.x / warp_size] = sum;
  }
  __syncthreads();

  const int t = threadIdx.x;
  if (t >= plain_row_tokens || first + t >= p.tokens) return;
  float sum = 0, squares = 0;
  for (int warp = 0; warp < blockDim.x / warp_size; ++warp)
    sum += partials[2 * t][warp], squares += partials[2 * t + 1][warp];
  if (p.input.norm.kind == NormKind::rms) sum *= rsqrtf(squares / width + p.input.norm.epsilon);
  p.part.output[u64(first + t) * p.part.weight.rows + row] = sum + bias;
}

// For many tokens: a block takes 64 of them by 64 rows, and a thread four by four.
KERNEL(256) multiply_block(const __grid_constant__ PlainProductParameters p) {
  constexpr int depth = 32;
  __shared__ __align__(16) float weights[depth][plain_tile], inputs[depth][plain_tile];
  begin_kernel();
  const int rows = p.part.weight.rows, width = p.input.width, across = divide_up(rows, plain_tile);
  const int first_row = blockIdx.x % across * plain_tile, first_token = blockIdx.x / across * plain_tile;
  const int line = threadIdx.x % plain_tile, offset = threadIdx.x / plain_tile * 8;
  Octet next_weights, next_inputs;
  const auto load = [&](int column) {
    next_weights =
        column < width ? read_weights<format>(p.part.weight, min(first_row + line, rows - 1), column) : Octet{};
    next_inputs = load_octet(p.input.data + u64(min(first_token + line, p.tokens - 1)) * width, column, width);
  };
  load(offset);

  const int own_row = threadIdx.x % 16 * 4, own_token = threadIdx.x / 16 * 4;
  float sums[4][4] = {};
  for (int first = 0; first < width; first += depth) {
    __syncthreads();
    UNROLL for (int i = 0; i < 8; ++i) {
      weights[offset + i][line] = next_weights.at[i];
      inputs[offset + i][line] = next_inputs.at[i];
    }
    __syncthreads();
    load(first + depth + offset);
    UNROLL for (int k = 0; k < depth; ++k) {
      UNROLL for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] +=
          inputs[k][own_token + i / 4] * weights[k][own_row + i % 4];
    }
  }
  UNROLL for (int i = 0; i < 16; ++i) {
    const int token = first_token + own_token + i / 4, row = first_row + own_row + i % 4;
    if (token >= p.tokens || row >= rows) continue;
    p.part.output[u64(token) * rows + row] = sums[i / 4][i % 4] + (p.part.bias ? p.part.bias[row] : 0);
  }
}
