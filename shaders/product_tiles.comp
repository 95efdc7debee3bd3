// Prefill without cooperative matrices: 64 rows by 64 tokens a workgroup of 128 threads, a group at a time through
// shared memory. Half of the threads fetch weights and half activations. Bound by arithmetic, in f32 or 8-bit.
#version 460
#include "invocation.glsl"
#include "product.glsl"

const uint SIDE = 64;
const uint OWN_ROWS = 4, OWN_TOKENS = 8;  // 32 sums for 12 reads of shared memory
const uint ROW_STEP = SIDE / OWN_ROWS, TOKEN_STEP = SIDE / OWN_TOKENS;

float sums[OWN_TOKENS][OWN_ROWS];

// In both forms, entries below SIDE are rows and the others are tokens.
#ifdef INTEGER_DOT
shared uvec4 bytes[2][2 * SIDE];
shared vec4 factors[2 * SIDE];

void share_weights(Group g, uint row, vec4 group_factors) {
  UNROLL for (uint part = 0; part < 2; ++part) bytes[part][THREAD] = half_group(g, row, part);
  factors[THREAD] = group_factors;
}

void share_activations(Address source, uint group) {
  mat4 x[2];
  UNROLL for (uint i = 0; i < 8; ++i) x[i / 4][i % 4] = Vectors(source).at[8 * group + i];
  const float largest = max(largest_magnitude(x[0]), largest_magnitude(x[1]));
  const uvec4 low = quantise(x[0], largest), high = quantise(x[1], largest);
  bytes[0][THREAD] = low;
  bytes[1][THREAD] = high;
  factors[THREAD] = vec4(byte_sum(low), byte_sum(high), largest / 127, 0);
}

void accumulate(uint first_row, uint first_token) {
  UNROLL for (uint t = 0; t < OWN_TOKENS; ++t) {
    UNROLL for (uint r = 0; r < OWN_ROWS; ++r) {
      const uint row = first_row + r * ROW_STEP, token = SIDE + first_token + t * TOKEN_STEP;
      const ivec2 dots = ivec2(dot_bytes(bytes[0][row], bytes[0][token]), dot_bytes(bytes[1][row], bytes[1][token]));
      sums[t][r] += factors[token].z * scale_dots(factors[row], dots, factors[token].xy);
    }
  }
}
#else
shared vec4 numbers[8][2 * SIDE];

void share_weights(Group g, uint row, vec4 factors) {
  UNROLL for (uint i = 0; i < 8; ++i) numbers[i][THREAD] = weights_of(g, row, factors, i);
}

void share_activations(Address source, uint group) {
  for (uint i = 0; i < 8; ++i) numbers[i][THREAD] = load_vector(source, 8 * group + i, p.columns, ALIGNED);
}

void accumulate(uint first_row, uint first_token) {
  [[dont_unroll]] for (uint i = 0; i < 8; ++i) {
    vec4 weights[OWN_ROWS];
    UNROLL for (uint r = 0; r < OWN_ROWS; ++r) weights[r] = numbers[i][first_row + r * ROW_STEP];
    UNROLL for (uint t = 0; t < OWN_TOKENS; ++t) {
      const vec4 x = numbers[i][SIDE + first_token + t * TOKEN_STEP];
      UNROLL for (uint r = 0; r < OWN_ROWS; ++r) sums[t][r] += dot(weights[r], x);
    }
  }
}
#endif

void main() {
  const uint groups = divide_up(p.columns, 32), across = divide_up(p.rows[0], SIDE);
  const uint first_row = WORKGROUP % across * SIDE, first_token = WORKGROUP / across * SIDE;
  if (!find_expert(first_token)) return;
  share_table(p.matrices[0]);
  barrier();
  const uint row = expert_row + min(first_row + THREAD % SIDE, p.rows[0] - 1);
  const Address weights = tile_address(p.matrices[0], row / TILE, groups);
  const Address source = advance(p.source, source_row_of(result_row_of(first_token + THREAD % SIDE)), 4 * p.columns);

  UNROLL for (uint i = 0; i < OWN_TOKENS * OWN_ROWS; ++i) sums[i / OWN_ROWS][i % OWN_ROWS] = 0;
  for (uint group = 0; group < groups; ++group) {
    if (THREAD < SIDE) {
      const Group g = load_group(weights, groups, row % TILE, group);
      share_weights(g, row % TILE, factors_of(g, row % TILE, group));
    } else {
      share_activations(source, group);
    }
    barrier();
    accumulate(THREAD % ROW_STEP, THREAD / ROW_STEP);
    barrier();
  }
  // Through a copy, so that `sums` stays in registers although this loop is not unrolled.
  float results[OWN_TOKENS][OWN_ROWS] = sums;
  [[dont_unroll]] for (uint i = 0; i < OWN_TOKENS * OWN_ROWS; ++i) {
    const uint t = i / OWN_ROWS, r = i % OWN_ROWS;
    store_product(result_row_of(first_token + THREAD / ROW_STEP + t * TOKEN_STEP),
                  first_row + THREAD % ROW_STEP + r * ROW_STEP, results[t][r]);
  }
}
