// The gated delta rule. The columns of a head's state are independent, so a team of lanes keeps one in registers and
// walks the sequence's tokens; a slot holds them column by column. The output follows from the state before the update,
// so a token needs one round of reductions. Bound by memory in decode and by latency in prefill.
#version 460
#include "invocation.glsl"
#include "functions.glsl"

layout(constant_id = 2) const uint HEADS = 1;
layout(constant_id = 3) const uint KEY_HEADS = 1;
layout(constant_id = 4) const uint KEY_SIZE = 4;
layout(constant_id = 5) const uint VALUE_SIZE = 4;
layout(constant_id = 6) const bool TILED = false;
layout(constant_id = 7) const uint TEAM = 4;
layout(constant_id = 8) const bool ALIGNED = true;  // each lane has only whole, aligned vectors

layout(push_constant) uniform Parameters {
  Address source;
  Address gates;
  Address rates;
  Address biases;
  Address result;
  Address cache;
  Address slots;
  Address sequences;
  float scale;
  float epsilon;
  FIRST_WORKGROUP;
} p;

const uint COLUMNS = HEADS * VALUE_SIZE, WIDTH = 2 * KEY_HEADS * KEY_SIZE + COLUMNS;
const uint VECTORS = (KEY_SIZE + 4 * TEAM - 1) / (4 * TEAM);

// Of the next token, which is loaded while the current one is used.
vec4 next_query[VECTORS], next_key[VECTORS];
vec3 next_scalars;  // the value, b and a

uint column, head;

uint own_vector(uint i) { return i * TEAM + THREAD % TEAM; }

void load_token(uint token) {
  const uint key_head = TILED ? head % KEY_HEADS : head / (HEADS / KEY_HEADS);
  const Address row = advance(p.source, token, 4 * WIDTH);
  UNROLL for (uint i = 0; i < VECTORS; ++i) {
    next_query[i] = load_vector(advance(row, key_head, 4 * KEY_SIZE), own_vector(i), KEY_SIZE, ALIGNED);
    next_key[i] = load_vector(advance(row, KEY_HEADS + key_head, 4 * KEY_SIZE), own_vector(i), KEY_SIZE, ALIGNED);
  }
  next_scalars = vec3(Floats(row).at[WIDTH - COLUMNS + column], Floats(p.gates).at[2 * token * HEADS + head],
                      Floats(p.gates).at[(2 * token + 1) * HEADS + head]);
}

Address column_in(uint slot) { return advance(advance(p.cache, slot, 4 * COLUMNS * KEY_SIZE), column, 4 * KEY_SIZE); }

void main() {
  const uint across = divide_up(COLUMNS * TEAM, THREADS), sequence = WORKGROUP / across;
  const uint own_column = (WORKGROUP % across * THREADS + THREAD) / TEAM;
  column = min(own_column, COLUMNS - 1);
  head = column / VALUE_SIZE;
  const uvec2 span = Quads(p.sequences).at[sequence].xy, slots = WordPairs(p.slots).at[sequence];
  const float rate = Floats(p.rates).at[head], bias = Floats(p.biases).at[head];

  vec4 state[VECTORS];
  UNROLL for (uint i = 0; i < VECTORS; ++i) {
    state[i] = slots.x == NOBODY ? vec4(0) : load_vector(column_in(slots.x), own_vector(i), KEY_SIZE, ALIGNED);
  }
  load_token(span.x);
  for (uint token = span.x; token < span.x + span.y; ++token) {
    vec4 query[VECTORS], key[VECTORS];
    UNROLL for (uint i = 0; i < VECTORS; ++i) query[i] = next_query[i], key[i] = next_key[i];
    const float value = next_scalars.x, b = next_scalars.y, a = next_scalars.z;
    load_token(min(token + 1, span.x + span.y - 1));
    vec3 among = vec3(0);  // the query and key with themselves and with each other
    vec2 recalled = vec2(0);
    UNROLL for (uint i = 0; i < VECTORS; ++i) {
      among += vec3(dot(query[i], query[i]), dot(key[i], key[i]), dot(query[i], key[i]));
      recalled += vec2(dot(state[i], query[i]), dot(state[i], key[i]));
    }
    UNROLL for (uint offset = 1; offset < TEAM; offset *= 2) {
      among += subgroupShuffleXor(among, offset);
      recalled += subgroupShuffleXor(recalled, offset);
    }
    const vec2 norms = inversesqrt(among.xy + p.epsilon);
    const float decay = exp(rate * apply(SOFTPLUS, a + bias));
    const float change = norms.y * sigmoid(b) * (value - decay * norms.y * recalled.y);
    UNROLL for (uint i = 0; i < VECTORS; ++i) state[i] = decay * state[i] + change * key[i];
    if (THREAD % TEAM == 0 && column == own_column) {
      WritableFloats(p.result).at[token * COLUMNS + column] =
          p.scale * norms.x * (decay * recalled.x + change * among.z);
    }
  }
  if (column != own_column) return;
  UNROLL for (uint i = 0; i < VECTORS; ++i) {
    if (ALIGNED) WritableVectors(column_in(slots.y)).at[own_vector(i)] = state[i];
    UNROLL for (uint j = 0; j < 4; ++j) {
      const uint element = 4 * own_vector(i) + j;
      if (!ALIGNED && element < KEY_SIZE) WritableFloats(column_in(slots.y)).at[element] = state[i][j];
    }
  }
}
