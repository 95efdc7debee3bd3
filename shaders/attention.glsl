// What the attention shaders share: the cache, the step's sequences, and the norm and rotation of a head.
// A page holds, for each KV head, 32 keys and then 32 values, each padded with zeros to a multiple of 16 elements.
// In an 8-bit cache that is 32 elements, and an f32 scale for each SCALE_RUN of them follows.
#include "functions.glsl"

layout(constant_id = 2) const uint KEY_SIZE = 64;
layout(constant_id = 3) const uint VALUE_SIZE = 64;
layout(constant_id = 4) const uint HEADS = 1;
layout(constant_id = 5) const uint KV_HEADS = 1;
layout(constant_id = 6) const uint CACHE_BITS = 16;
layout(constant_id = 7) const bool PAGED = true;        // if not, the pages are scratch space that lasts one step
layout(constant_id = 8) const bool CAUSAL = true;
layout(constant_id = 9) const uint WINDOW = 0;
layout(constant_id = 10) const float SCALE = 1;
layout(constant_id = 11) const float SOFT_CAP = 0;
layout(constant_id = 12) const float QUERY_EPSILON = -1;  // negative for no norm
layout(constant_id = 13) const uint QUERY_PAIRS = 0;
layout(constant_id = 14) const bool QUERY_INTERLEAVED = false;
layout(constant_id = 15) const float QUERY_ROPE_SCALE = 1;
layout(constant_id = 16) const float KEY_EPSILON = -1;
layout(constant_id = 17) const uint KEY_PAIRS = 0;
layout(constant_id = 18) const bool KEY_INTERLEAVED = false;
layout(constant_id = 19) const float KEY_ROPE_SCALE = 1;
layout(constant_id = 20) const bool HAS_SINKS = false;  // lavapipe would load from a uniform null address

const uint PAGE = 32;
const uint GROUP = HEADS / KV_HEADS;
const uint PADDING = CACHE_BITS == 8 ? 32 : 16;
const uint KEY_WIDTH = (KEY_SIZE + PADDING - 1) / PADDING * PADDING;
const uint VALUE_WIDTH = (VALUE_SIZE + PADDING - 1) / PADDING * PADDING;
const uint SCALE_RUN = SUBGROUP < 16 ? 2 * SUBGROUP : 32;
const uint PAGE_ELEMENTS = PAGE * (KEY_WIDTH + VALUE_WIDTH);
const uint PAGE_BYTES = PAGE_ELEMENTS * CACHE_BITS / 8 + (CACHE_BITS == 8 ? 4 * PAGE_ELEMENTS / SCALE_RUN : 0);
const float LOG2_E = 1.44269504;
const float NO_SCORE = -1e30;  // finite, so that the difference of two is no NaN

struct HeadInput {
  Address source;
  Address norm_weight;
  Address positions;
  Address frequencies;
};

layout(push_constant) uniform Parameters {
  HeadInput query;
  HeadInput key;
  Address value;
  Address sinks;
  Address result;
  Address cache;
  Address sequences;  // and after them the page tables
  Address arrivals;   // and after them the partial results of splits
  uint sequence_count;
  uint pool;
  uint splits;
  FIRST_WORKGROUP;
} p;

#include "sequences.glsl"

struct Sequence {
  uint first_token;
  uint tokens;
  uint past;
  uint pages;  // where its table starts or, without a cache, its first page
};

Sequence sequence_at(uint index) {
  const uvec4 s = Quads(p.sequences).at[index];
  if (!PAGED) return Sequence(s.x, s.y, 0, s.x / PAGE + index);
  return Sequence(s.x, s.y, s.z, s.w + p.pool * divide_up(s.z + s.y, PAGE));
}

// The cache indices that a token sees: from x up to but not including y.
uvec2 visible_from(Sequence sequence, uint token) {
  const uint index = sequence.past + token, total = sequence.past + sequence.tokens;
  if (WINDOW == 0) return uvec2(0, CAUSAL ? index + 1 : total);
  return uvec2(index - min(index, WINDOW - 1), CAUSAL ? index + 1 : min(total, index + WINDOW));
}

// One KV head's part of the page that holds a cache index.
Address page_of(Sequence sequence, uint index, uint kv_head) {
  const uint entry = sequence.pages + index / PAGE, page = PAGED ? Words(p.sequences).at[entry] : entry;
  return advance(p.cache, page * KV_HEADS + kv_head, PAGE_BYTES);
}

uint key_start(uint index) { return index % PAGE * KEY_WIDTH; }
uint value_start(uint index) { return PAGE * KEY_WIDTH + index % PAGE * VALUE_WIDTH; }

uint scale_index(uint element) { return PAGE_ELEMENTS / 4 + element / SCALE_RUN; }

// Consecutive lanes store consecutive pairs, a whole SCALE_RUN or none of it.
void store_pair(Address page, uint element, vec2 pair) {
  if (CACHE_BITS == 8) {
    // Magnitudes compare as their bits do, and that way a NaN reaches the scale.
    const uvec2 magnitudes = floatBitsToUint(pair) & 0x7FFFFFFFu;
    uint top = max(max(magnitudes.x, magnitudes.y), floatBitsToUint(1e-30));
    UNROLL for (uint offset = 1; offset < SCALE_RUN / 2; offset *= 2) top = max(top, subgroupShuffleXor(top, offset));
    const float largest = uintBitsToFloat(top);
    const uint word = packSnorm4x8(vec4(pair, subgroupShuffleXor(pair, 1)) / largest);
    if (element % 4 == 0) WritableWords(page).at[element / 4] = word;
    if (element % SCALE_RUN == 0) WritableFloats(page).at[scale_index(element)] = largest;
  } else if (CACHE_BITS == 32) {
    WritableFloats(page).at[element] = pair.x;
    WritableFloats(page).at[element + 1] = pair.y;
  } else {
    WritableWords(page).at[element / 2] = nearest_halves(pair);
  }
}

#define Octet mat2x4

Octet cached_octet(Address page, uint element) {
  if (CACHE_BITS == 32) return Octet(Vectors(page).at[element / 4], Vectors(page).at[element / 4 + 1]);
  if (CACHE_BITS == 8) {
    const uvec2 words = WordPairs(page).at[element / 8];
    return Floats(page).at[scale_index(element)] * Octet(unpackSnorm4x8(words.x), unpackSnorm4x8(words.y));
  }
  const uvec4 q = Quads(page).at[element / 8];
  return Octet(unpackHalf2x16(q.x), unpackHalf2x16(q.y), unpackHalf2x16(q.z), unpackHalf2x16(q.w));
}

// In units of log 2.
float score_of(float product) {
  return SOFT_CAP > 0 ? SOFT_CAP * LOG2_E * safe_tanh(product * (SCALE / SOFT_CAP)) : product * (SCALE * LOG2_E);
}

float sink_of(uint head) { return HAS_SINKS ? Floats(p.sinks).at[head] * LOG2_E : NO_SCORE; }

// Elements `first` and `first + 1` of a head after its norm and rotation. A whole subgroup calls this for one head.
vec2 prepared_pair(HeadInput source, uint token, uint head, uint first, float epsilon, uint pairs, bool interleaved,
                   float rope_scale) {
  Floats x = Floats(advance(source.source, head, 4 * KEY_SIZE));
  float factor = 1;
  if (epsilon >= 0) {
    float squares = 0;
    for (uint i = LANE; i < KEY_SIZE; i += SUBGROUP) squares += x.at[i] * x.at[i];
    factor = inversesqrt(subgroupAdd(squares) / float(KEY_SIZE) + epsilon);
  }
  vec2 result;
  UNROLL for (uint i = 0; i < 2; ++i) {
    // No branch stands between the loads, so they all leave together.
    const uint element = min(first + i, KEY_SIZE - 1);
    const Pairing pairing = pairing_of(pairs > 0 ? min(element, 2 * pairs - 1) : 0, pairs, interleaved);
    vec2 both = factor * vec2(x.at[element], pairs > 0 ? x.at[pairing.partner] : 0);
    if (epsilon >= 0 && given(source.norm_weight)) {
      both *=
          vec2(Floats(source.norm_weight).at[element], pairs > 0 ? Floats(source.norm_weight).at[pairing.partner] : 0);
    }
    if (pairs > 0) {
      const vec2 turn =
          rotation_at(int(Words(source.positions).at[token]), Floats(source.frequencies).at[pairing.pair]);
      both.x = element < 2 * pairs ? rope_scale * (both.x * turn.x + both.y * pairing.direction * turn.y) : both.x;
    }
    result[i] = first + i < KEY_SIZE ? both.x : 0;
  }
  return result;
}

vec2 query_pair(uint token, uint head, uint first) {
  return prepared_pair(p.query, token, token * HEADS + head, first, QUERY_EPSILON, QUERY_PAIRS, QUERY_INTERLEAVED,
                       QUERY_ROPE_SCALE);
}

vec2 key_pair(uint token, uint kv_head, uint first) {
  return prepared_pair(p.key, token, token * KV_HEADS + kv_head, first, KEY_EPSILON, KEY_PAIRS, KEY_INTERLEAVED,
                       KEY_ROPE_SCALE);
}

vec2 value_pair(uint token, uint kv_head, uint first) {
  Floats x = Floats(advance(p.value, token * KV_HEADS + kv_head, 4 * VALUE_SIZE));
  return vec2(first < VALUE_SIZE ? x.at[first] : 0, first + 1 < VALUE_SIZE ? x.at[first + 1] : 0);
}

// A subgroup prepares a head in runs of two elements a lane.
const uint RUN = 2 * SUBGROUP;
const uint KEY_RUNS = (KEY_WIDTH + RUN - 1) / RUN, VALUE_RUNS = (VALUE_WIDTH + RUN - 1) / RUN;
