// Ops over whole rows that no fusion took, a block a row, and matmul, all in f32.
#include "functions.cuh"

KERNEL(1024) normalize(const NormParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  prefetch_weight(p.input);
  begin_kernel();
  normalize_row(p, blockIdx.x);
}

// blockIdx.x is the sequence.
KERNEL(256) pool(const PoolParameters p) {
  const Sequence sequence = p.sequences[blockIdx.x];
  begin_kernel();
  const int column = blockIdx.y * blockDim.x + threadIdx.x, count = p.pooling == Pooling::mean ? sequence.tokens : 1;
  if (column >= p.width) return;
  const int first = sequence.first_token + (p.pooling == Pooling::last ? sequence.tokens - 1 : 0);
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += p.input[u64(first + i) * p.width + column];
  p.output[u64(blockIdx.x) * p.width + column] = sum / count;
}

template <typename Term, typename Combine>
INLINE float reduce_row(const Rows& rows, float start, Term term, Combine combine) {
  const float* row = rows.data + u64(blockIdx.x) * rows.width;
  for (int i = threadIdx.x; i < rows.width; i += blockDim.x) start = combine(start, term(row[i]));
  return block_reduce(start, combine);
}

KERNEL(1024) reduce(const RowParameters p) {
  begin_kernel();
  float result;
  if (p.reduction == Reduction::sum || p.reduction == Reduction::mean) {
    result = reduce_row(p.input, 0, [](float x) { return x; }, Sum{});
    if (p.reduction == Reduction::mean) result /= p.input.width;
  } else {
    const float sign = p.reduction == Reduction::maximum ? 1 : -1;
    result = sign * reduce_row(p.input, -infinity(), [&](float x) { return sign * x; }, Largest{});
  }
  if (threadIdx.x == 0) p.output[blockIdx.x] = result;
}

KERNEL(1024) softmax(const RowParameters p) {
  begin_kernel();
  const float top = reduce_row(p.input, -infinity(), [](float x) { return x; }, Largest{});
  const float total = reduce_row(p.input, 0, [&](float x) { return expf(x - top); }, Sum{});
  const u64 first = u64(blockIdx.x) * p.input.width;
  for (int i = threadIdx.x; i < p.input.width; i += blockDim.x) {
    p.output[first + i] = expf(p.input.data[first + i] - top) / total;
  }
}

// A block a 16 x 16 tile of one batch's result, through shared memory.
KERNEL(matmul_tile* matmul_tile) matmul(const MatmulParameters p) {
  __shared__ float a[matmul_tile][matmul_tile + 1], b[matmul_tile][matmul_tile + 1];
  begin_kernel();
  const int across = divide_up(p.columns, matmul_tile), down = divide_up(p.rows, matmul_tile);
  const int x = threadIdx.x % matmul_tile, y = threadIdx.x / matmul_tile;
  const int column = blockIdx.x % across * matmul_tile + x, row = blockIdx.x / across % down * matmul_tile + y;
  const u64 batch = blockIdx.x / across / down;
  float sum = 0;
  for (int k = 0; k < p.depth; k += matmul_tile) {
    const u64 in_b = p.transpose_b ? u64(column) * p.depth + k + y : u64(k + y) * p.columns + column;
    a[y][x] = row < p.rows && k + x < p.depth ? p.a[(batch * p.rows + row) * p.depth + k + x] : 0;
    b[y][x] = column < p.columns && k + y < p.depth ? p.b[batch * p.b_batch_stride + in_b] : 0;
    __syncthreads();
    UNROLL for (int i = 0; i < matmul_tile; ++i) sum += a[y][i] * b[i][x];
    __syncthreads();
  }
  if (row < p.rows && column < p.columns) p.output[(batch * p.rows + row) * p.columns + column] = sum;
}
