// The gated delta rule for keys of KEY_SIZE, token by token in f32. Bound by the latency of that chain.
//
// The columns of a head's state are independent, so eight lanes keep one in registers. A block takes 32 columns of one
// head of one sequence, and stages a batch of tokens in shared memory at a time. A slot is [head][column][key element].
#include "functions.cuh"

constexpr int key_size = KEY_SIZE, key_stride = padded_state_column(key_size);
constexpr int column_lanes = 8, lane_quads = key_stride / (4 * column_lanes);
constexpr int threads = delta_block_columns * column_lanes, warps = threads / warp_size;
constexpr int batch = smaller(32, 4096 / key_stride);

struct StagedToken {
  float4 query[key_stride / 4], key[key_stride / 4];
  float values[delta_block_columns];
  float decay, strength;
};

INLINE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + (a.z * b.z + a.w * b.w); }

// By a warp.
INLINE void stage_token(const DeltaParameters& p, u64 token, int head, int first_column, StagedToken& staged) {
  constexpr int each = key_stride / warp_size;
  const int lane = lane_index(), key_head = p.tiled ? head % p.key_heads : head / (p.heads / p.key_heads);
  const float* row = p.input + token * (2 * p.key_heads * key_size + p.heads * p.value_size);
  float x[2][each];
  UNROLL for (int i = 0; i < 2 * each; ++i) {
    const int element = i % each * warp_size + lane;
    x[i / each][i % each] = element < key_size ? row[(i / each * p.key_heads + key_head) * key_size + element] : 0;
  }
  const int column = min(first_column + lane, p.value_size - 1);
  const float value = row[2 * p.key_heads * key_size + head * p.value_size + column];
  const float b = p.gates[token * 2 * p.heads + head], a = p.gates[(token * 2 + 1) * p.heads + head] + p.biases[head];
  const float rate = p.rates[head];

  UNROLL for (int which = 0; which < 2; ++which) {
    float squares = 0;
    UNROLL for (int i = 0; i < each; ++i) squares += x[which][i] * x[which][i];
    const float factor = rsqrtf(warp_reduce(squares, Sum{}) + p.epsilon);
    float* target = reinterpret_cast<float*>(which == 0 ? staged.query : staged.key);
    UNROLL for (int i = 0; i < each; ++i) target[i * warp_size + lane] = x[which][i] * factor;
  }
  staged.values[lane] = value;
  if (lane == 0) {
    staged.decay = expf(rate * (a > 20 ? a : log1pf(expf(a))));
    staged.strength = 1 / (1 + expf(-b));
  }
}

// blockIdx.y is the sequence.
KERNEL(threads) gated_delta(const __grid_constant__ DeltaParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  __shared__ StagedToken tokens[batch];
  const Sequence sequence = p.sequences[blockIdx.y];
  const int head = blockIdx.x % p.heads, first_column = blockIdx.x / p.heads * delta_block_columns;
  const int own = threadIdx.x / column_lanes, part = threadIdx.x % column_lanes, column = first_column + own;
  const auto in_slot = [&](int slot) {
    return reinterpret_cast<float4*>(p.slots + ((u64(slot) * p.heads + head) * p.value_size + column) * key_stride) +
           part;
  };
  let_next_kernel_start();
  float4 state[lane_quads] = {};
  if (sequence.source_slot >= 0 && column < p.value_size) {
    UNROLL for (int i = 0; i < lane_quads; ++i) state[i] = in_slot(sequence.source_slot)[i * column_lanes];
  }
  if (threadIdx.x < 2) prefetch((threadIdx.x == 0 ? p.rates : p.biases) + head);
  wait_for_earlier_kernels();

  for (int first = 0; first < sequence.tokens; first += batch) {
    const int count = min(batch, sequence.tokens - first);
    __syncthreads();
    for (int t = warp_index(); t < count; t += warps)
      stage_token(p, sequence.first_token + first + t, head, first_column, tokens[t]);
    __syncthreads();

    float* output = p.output + (u64(sequence.first_token + first) * p.heads + head) * p.value_size + column;
#pragma unroll 2
    for (int t = 0; t < count; ++t, output += p.heads * p.value_size) {
      const StagedToken& token = tokens[t];
      float recalled = 0, result = 0;
      UNROLL for (int i = 0; i < lane_quads; ++i) recalled += dot(state[i], token.key[i * column_lanes + part]);
      const float decay = token.decay;
      const float change = token.strength * (token.values[own] - decay * warp_reduce<column_lanes>(recalled, Sum{}));
      UNROLL for (int i = 0; i < lane_quads; ++i) {
        const float4 s = state[i], k = token.key[i * column_lanes + part];
        state[i] = {s.x * decay + k.x * change, s.y * decay + k.y * change, s.z * decay + k.z * change,
                    s.w * decay + k.w * change};
        result += dot(state[i], token.query[i * column_lanes + part]);
      }
      result = warp_reduce<column_lanes>(result, Sum{});
      if (part == 0 && column < p.value_size) *output = p.scale * result;
    }
  }
  if (column >= p.value_size) return;
  UNROLL for (int i = 0; i < lane_quads; ++i) in_slot(sequence.destination_slot)[i * column_lanes] = state[i];
}
