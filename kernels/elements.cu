// Ops that no fusion took, a thread an element, in f32. Bound by memory traffic.
#include "functions.cuh"

INLINE u64 element_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

INLINE float combine(Operator operation, float a, float b) {
  switch (operation) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::maximum:
      return fmaxf(a, b);
    default:
      return fminf(a, b);
  }
}

// unary, binary and glu.
KERNEL(256) map(const ElementParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  begin_kernel();
  const u64 i = element_index();
  if (i >= p.count) return;
  const float a = p.scale * apply(p.function, p.input_scale * p.a[i]);
  p.output[i] = p.b ? combine(p.operation, a, p.b[i / p.width * p.b_row_stride + i % p.width * p.b_column_stride]) : a;
}

// select_rows, slice, concat and reshape.
KERNEL(256) copy(const CopyParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  const u64 i = element_index(), row = i / p.width, column = i % p.width;
  const u64 source_row = p.source_rows && i < p.count ? p.source_rows[row] : row;
  begin_kernel();
  if (i < p.count) p.target[row * p.target_stride + column] = p.source[source_row * p.source_stride + column];
}

KERNEL(256) rope(const RopeParameters p) {
  begin_kernel();
  const u64 i = element_index();
  if (i >= p.count) return;
  const int element = i % p.head_size;
  float value = p.input[i];
  if (element < 2 * p.rotation.pairs) {
    const Pairing pairing = pairing_of(p.rotation, element);
    const float2 turn = rotation_of(p.rotation, i / p.width, pairing.pair);
    value = value * turn.x + p.input[i - element + pairing.partner] * pairing.sign * turn.y;
  }
  p.output[i] = value;
}

// cuRAND's stream, for where cuRAND is missing.
KERNEL(256) uniform(const RandomParameters p) {
  begin_kernel();
  const u64 i = element_index();
  if (i >= p.count) return;
  const u32 word = word_of(philox(p.seed, i / 4 / 65536, i / 4 % 65536), i % 4);
  p.output[i] = word * 2.3283064e-10f + 2.3283064e-10f / 2;
}
