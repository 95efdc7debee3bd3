// Decode: one token against up to three matrices of one format, with the RMS norm before and the finish after. Bound by
// memory. A workgroup takes enough tiles to repay its own pass over the input, and each thread a slice of one row's
// groups. The norm's divisor is the same for a whole row, so it is applied to the sums.
#version 460
#include "invocation.glsl"
#include "product.glsl"

layout(constant_id = 18) const uint IN_FLIGHT = 4;  // groups that a thread has asked for and not yet used
layout(constant_id = 19) const uint GROUPS = 1;  // of a row
layout(constant_id = 20) const uint TILES = 1;  // of a workgroup
layout(constant_id = 21) const uint DIGITS = 2;  // signed bytes that hold an activation

#define NORMALISED (EPSILON >= 0)

shared float partial_sums[THREADS];
shared float partial_squares[SUBGROUPS];

vec4 weigh(vec4 x, uint index) {
  return NORMALISED && given(p.source_factors) ? x * load_vector(p.source_factors, index, p.columns, ALIGNED) : x;
}

#ifdef INTEGER_DOT
const int BASE = DIGITS == 2 ? 254 : 1;  // the second digit is what rounding left of the first

shared uvec4 activations[2 * DIGITS * GROUPS];
shared vec2 activation_sums[GROUPS];  // of the halves
shared float activation_scales[GROUPS];

// Returns this thread's share of the input's squares.
float read_input(Address source) {
  float squares = 0;
  for (uint part = THREAD; part < 2 * GROUPS; part += THREADS) {
    mat4 x;
    UNROLL for (uint i = 0; i < 4; ++i) x[i] = Vectors(source).at[4 * part + i];
    UNROLL for (uint i = 0; i < 4; ++i) {
      squares += dot(x[i], x[i]);
      x[i] = weigh(x[i], 4 * part + i);
    }
    float largest = largest_magnitude(x);
    largest = max(largest, subgroupShuffleXor(largest, 1));
    const uvec4 bytes = quantise(x, largest);
    float sum = float(BASE) * byte_sum(bytes);
    activations[part] = bytes;
    if (DIGITS == 2) {
      UNROLL for (uint i = 0; i < 4; ++i) x[i] -= largest * unpackSnorm4x8(bytes[i]);
      const uvec4 rest = quantise(x, largest / float(BASE));
      sum += byte_sum(rest);
      activations[2 * GROUPS + part] = rest;
    }
    const vec2 sums = vec2(sum, subgroupShuffleXor(sum, 1));
    if (part % 2 == 0) {
      activation_sums[part / 2] = sums;
      activation_scales[part / 2] = largest * (1.0 / float(127 * BASE));
    }
  }
  return squares;
}

float multiply(Group g, uint row, uint group, Address source) {
  ivec2 dots;
  UNROLL for (uint part = 0; part < 2; ++part) {
    const uvec4 quants = half_group(g, row, part);
    dots[part] = BASE * dot_bytes(quants, activations[2 * group + part]);
    if (DIGITS == 2) dots[part] += dot_bytes(quants, activations[2 * (GROUPS + group) + part]);
  }
  return activation_scales[group] * scale_dots(factors_of(g, row, group), dots, activation_sums[group]);
}
#else
float read_input(Address source) {
  float squares = 0;
  for (uint i = THREAD; NORMALISED && i < 8 * GROUPS; i += THREADS) {
    const vec4 x = load_vector(source, i, p.columns, ALIGNED);
    squares += dot(x, x);
  }
  return squares;
}

float multiply(Group g, uint row, uint group, Address source) {
  const vec4 factors = factors_of(g, row, group);
  vec4 sums = vec4(0);
  UNROLL for (uint i = 0; i < 8; ++i) {
    sums +=
        weights_of(g, row, factors, i) * weigh(load_vector(source, 8 * group + i, p.columns, ALIGNED), 8 * group + i);
  }
  return sum_of(sums);
}
#endif

#define OF_MATRIX(list) (matrix == 0 ? p.list[0] : matrix == 1 ? p.list[1] : p.list[2])

float gather(uint first, uint slices) {
  float sum = 0;
  for (uint i = 0; i < slices; ++i) sum += partial_sums[first + TILE * i];
  return sum;
}

void main() {
  const uint token = WORKGROUP % p.tokens;
  const uint slices = THREADS / TILE / TILES;
  const uint expert = ROW_USES == 0 ? 0 : Words(p.routes).at[token];
  if (expert >= EXPERTS) return;
  const uint slice = THREAD / TILE % slices, local_tile = THREAD / TILE / slices;

  // The tiles of a gate alternate with those of its partner; otherwise one matrix follows the other.
  uint tile = WORKGROUP / p.tokens * TILES + local_tile, matrix = 0;
  if (FINISH == GATE) {
    matrix = tile % 2;
    tile /= 2;
  } else {
    UNROLL for (uint i = 0; i < 2; ++i) {
      const uint tiles = divide_up(p.rows[i], TILE);
      if (matrix == i && tile >= tiles) tile -= tiles, ++matrix;
    }
  }
  const uint rows = OF_MATRIX(rows), result_row = TILE * tile + THREAD % TILE;
  const uint stored_row = expert * rows + result_row, row = stored_row % TILE;
  const bool busy = local_tile < TILES && result_row < rows;
  const uint end = busy ? GROUPS : 0;
  const Address weights = tile_address(OF_MATRIX(matrices), stored_row / TILE, GROUPS);

  // These loads overlap the pass over the input.
  Group loaded[IN_FLIGHT];
  UNROLL for (uint i = 0; i < IN_FLIGHT; ++i) {
    if (slice + i * slices < end) loaded[i] = load_group(weights, GROUPS, row, slice + i * slices);
  }
  const bool stores = busy && slice == 0 && (FINISH != GATE || matrix == 0);
  float other = 0;
  if (stores && (FINISH == ADD || FINISH == MULTIPLY)) other = WritableFloats(p.other).at[token * rows + result_row];

  const Address source = advance(p.source, source_row_of(token), 4 * p.columns);
  share_table(p.matrices[0]);
  float squares = read_input(source);
  if (NORMALISED) {
    squares = subgroupAdd(squares);
    if (LANE == 0) partial_squares[gl_SubgroupID] = squares;
  }
  barrier();

  float sum = 0;
  for (uint first = slice; first < end; first += IN_FLIGHT * slices) {
    UNROLL for (uint i = 0; i < IN_FLIGHT; ++i) {
      const uint group = first + i * slices, next = group + IN_FLIGHT * slices;
      if (group < end) sum += multiply(loaded[i], row, group, source);
      if (next < end) loaded[i] = load_group(weights, GROUPS, row, next);
    }
  }
  if (NORMALISED) {
    squares = 0;
    for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP) squares += partial_squares[i];
    sum *= inversesqrt(subgroupAdd(squares) / float(p.columns) + EPSILON);
  }
  const Address bias = OF_MATRIX(biases);
  if (busy && slice == 0 && given(bias)) sum += Floats(bias).at[stored_row];
  partial_sums[THREAD] = sum;
  barrier();

  if (!stores) return;
  float result = finish(FINISH, gather(THREAD, slices), other);
  if (FINISH == GATE) result = finish(MULTIPLY, gather(THREAD + TILE * slices, slices), result);
  WritableFloats(OF_MATRIX(results)).at[token * rows + result_row] = result;
}
