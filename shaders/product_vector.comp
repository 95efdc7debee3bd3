// Decode: a few tokens against up to three matrices of one format, with the RMS norm before and the finish after. Bound
// by memory. A workgroup takes enough tiles to repay its own pass over the input, and each thread a slice of one row's
// groups. The norm's divisor is the same for a whole row, so it is applied to the sums.
#version 460
#include "invocation.glsl"
#include "product.glsl"

layout(constant_id = 18) const uint IN_FLIGHT = 4;  // groups that a thread has asked for and not yet used
layout(constant_id = 19) const uint GROUPS = 1;  // of a row
layout(constant_id = 20) const uint TILES = 1;  // of a workgroup
layout(constant_id = 21) const uint DIGITS = 2;  // signed bytes that hold an activation
layout(constant_id = 22) const uint TOKENS = 1;  // of a workgroup: no more than a row has slices, and 1 with experts

#define NORMALISED (EPSILON >= 0)
#define EACH_TOKEN UNROLL for (uint t = 0; t < TOKENS; ++t)

shared float partial_sums[TOKENS * THREADS];
shared float partial_squares[TOKENS * SUBGROUPS];

Address sources[TOKENS];
float sums[TOKENS];

vec4 weigh(vec4 x, uint index) {
  return NORMALISED && given(p.source_factors) ? x * load_vector(p.source_factors, index, p.columns, ALIGNED) : x;
}

#ifdef INTEGER_DOT
const int BASE = DIGITS == 2 ? 254 : 1;  // the second digit is what rounding left of the first
const uint SECOND_DIGITS = 2 * TOKENS * GROUPS;

shared uvec4 activations[2 * DIGITS * TOKENS * GROUPS];
shared vec2 activation_sums[TOKENS * GROUPS];  // of the halves
shared float activation_scales[TOKENS * GROUPS];

// Returns this thread's share of a token's squares.
float read_input(uint t) {
  float squares = 0;
  for (uint part = THREAD; part < 2 * GROUPS; part += THREADS) {
    const uint place = 2 * t * GROUPS + part;
    mat4 x;
    UNROLL for (uint i = 0; i < 4; ++i) x[i] = Vectors(sources[t]).at[4 * part + i];
    UNROLL for (uint i = 0; i < 4; ++i) {
      squares += dot(x[i], x[i]);
      x[i] = weigh(x[i], 4 * part + i);
    }
    float largest = largest_magnitude(x);
    largest = max(largest, subgroupShuffleXor(largest, 1));
    const uvec4 bytes = quantise(x, largest);
    float sum = float(BASE) * byte_sum(bytes);
    activations[place] = bytes;
    if (DIGITS == 2) {
      UNROLL for (uint i = 0; i < 4; ++i) x[i] -= largest * unpackSnorm4x8(bytes[i]);
      const uvec4 rest = quantise(x, largest / float(BASE));
      sum += byte_sum(rest);
      activations[SECOND_DIGITS + place] = rest;
    }
    const vec2 halves = vec2(sum, subgroupShuffleXor(sum, 1));
    if (part % 2 == 0) {
      activation_sums[place / 2] = halves;
      activation_scales[place / 2] = largest * (1.0 / float(127 * BASE));
    }
  }
  return squares;
}

void multiply(Group g, uint row, uint group) {
  const uvec4 quants[2] = {half_group(g, row, 0), half_group(g, row, 1)};
  const vec4 factors = factors_of(g, row, group);
  EACH_TOKEN {
    const uint place = t * GROUPS + group;
    ivec2 dots;
    UNROLL for (uint part = 0; part < 2; ++part) {
      dots[part] = BASE * dot_bytes(quants[part], activations[2 * place + part]);
      if (DIGITS == 2) dots[part] += dot_bytes(quants[part], activations[SECOND_DIGITS + 2 * place + part]);
    }
    sums[t] += activation_scales[place] * scale_dots(factors, dots, activation_sums[place]);
  }
}
#else
float read_input(uint t) {
  float squares = 0;
  for (uint i = THREAD; NORMALISED && i < 8 * GROUPS; i += THREADS) {
    const vec4 x = load_vector(sources[t], i, p.columns, ALIGNED);
    squares += dot(x, x);
  }
  return squares;
}

void multiply(Group g, uint row, uint group) {
  const vec4 factors = factors_of(g, row, group);
  UNROLL for (uint i = 0; i < 8; ++i) {
    const vec4 weights = weigh(weights_of(g, row, factors, i), 8 * group + i);
    EACH_TOKEN sums[t] += dot(weights, load_vector(sources[t], 8 * group + i, p.columns, ALIGNED));
  }
}
#endif

#define OF_MATRIX(list) (matrix == 0 ? p.list[0] : matrix == 1 ? p.list[1] : p.list[2])

float gather(uint first, uint slices) {
  float sum = 0;
  for (uint i = 0; i < slices; ++i) sum += partial_sums[first + TILE * i];
  return sum;
}

void main() {
  const uint batches = divide_up(p.tokens, TOKENS), first_token = WORKGROUP % batches * TOKENS;
  const uint slices = THREADS / TILE / TILES;
  const uint expert = ROW_USES == 0 ? 0 : Words(p.routes).at[first_token];
  if (expert >= EXPERTS) return;
  const uint slice = THREAD / TILE % slices, local_tile = THREAD / TILE / slices;

  // The tiles of a gate alternate with those of its partner; otherwise one matrix follows the other.
  uint tile = WORKGROUP / batches * TILES + local_tile, matrix = 0;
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
  const uint token = first_token + slice;  // whose result this thread stores, if any
  const bool stores = busy && slice < TOKENS && token < p.tokens && (FINISH != GATE || matrix == 0);
  float other = 0;
  if (stores && (FINISH == ADD || FINISH == MULTIPLY)) other = WritableFloats(p.other).at[token * rows + result_row];

  share_table(p.matrices[0]);
  EACH_TOKEN {
    sources[t] = advance(p.source, source_row_of(min(first_token + t, p.tokens - 1)), 4 * p.columns);
    sums[t] = 0;
    float squares = read_input(t);
    if (NORMALISED) {
      squares = subgroupAdd(squares);
      if (LANE == 0) partial_squares[t * SUBGROUPS + gl_SubgroupID] = squares;
    }
  }
  barrier();

  for (uint first = slice; first < end; first += IN_FLIGHT * slices) {
    UNROLL for (uint i = 0; i < IN_FLIGHT; ++i) {
      const uint group = first + i * slices, next = group + IN_FLIGHT * slices;
      if (group < end) multiply(loaded[i], row, group);
      if (next < end) loaded[i] = load_group(weights, GROUPS, row, next);
    }
  }
  const Address biases = OF_MATRIX(biases);
  const float bias = busy && slice == 0 && given(biases) ? Floats(biases).at[stored_row] : 0;
  EACH_TOKEN {
    if (NORMALISED) {
      float squares = 0;
      for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP) squares += partial_squares[t * SUBGROUPS + i];
      sums[t] *= inversesqrt(subgroupAdd(squares) / float(p.columns) + EPSILON);
    }
    partial_sums[t * THREADS + THREAD] = sums[t] + bias;
  }
  barrier();

  if (!stores) return;
  const uint first_sum = slice * THREADS + THREAD - TILE * slice;
  float result = finish(FINISH, gather(first_sum, slices), other);
  if (FINISH == GATE) result = finish(MULTIPLY, gather(first_sum + TILE * slices, slices), result);
  WritableFloats(OF_MATRIX(results)).at[token * rows + result_row] = result;
}
