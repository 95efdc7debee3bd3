// Flash attention in f32, for decode on every device and for prefill where matrix units cannot be used. A workgroup
// takes a few rows (token and head) of one KV head, and one split of their keys. Each team of lanes walks its own keys
// with its own running softmax, so the loop has no barrier. The teams are merged at the end, and the splits by the
// workgroup that finishes last. Bound by latency over a short context and by memory over a long one.
#version 460
#include "invocation.glsl"
#include "attention.glsl"

layout(constant_id = 21) const uint ROWS = 1;
layout(constant_id = 22) const uint TEAM = 8;         // lanes; a power of two within a subgroup
layout(constant_id = 23) const uint IN_FLIGHT = 4;    // keys that a team loads at once
layout(constant_id = 24) const bool DECODES = false;  // each sequence has one token
layout(constant_id = 25) const bool APPENDS = false;  // and this shader puts it in the cache

const uint TEAMS = THREADS / TEAM;
const uint KEY_OCTETS = (KEY_WIDTH / 8 + TEAM - 1) / TEAM, VALUE_OCTETS = (VALUE_WIDTH / 8 + TEAM - 1) / TEAM;
const uint ARRIVAL_BYTES = 16384;
const uint PARTIAL = VALUE_WIDTH + 2;  // a split's sums, largest score and total weight

shared vec2 heads[((ROWS + 1) * KEY_WIDTH + VALUE_WIDTH) / 2];  // the queries, then the new key and value
shared vec4 subgroup_sums[SUBGROUPS * VALUE_WIDTH / 4];
shared vec2 subgroup_softmax[SUBGROUPS];
shared bool arrived_last;

Sequence sequence;
uint kv_head, first_row, row_count;

uint token_of(uint row) { return (first_row + min(row, row_count - 1)) / GROUP; }
uint head_of(uint row) { return kv_head * GROUP + (first_row + min(row, row_count - 1)) % GROUP; }

Octet shared_octet(uint element) {
  const uint i = element / 2;
  return Octet(heads[i], heads[i + 1], heads[i + 2], heads[i + 3]);
}

// A lane's i-th eight elements. One beyond the head reads the last again, and is left out where it matters.
uint own_element(uint i) { return 8 * (i * TEAM + THREAD % TEAM); }
uint key_element(uint i) { return min(own_element(i), KEY_WIDTH - 8); }
uint value_element(uint i) { return min(own_element(i), VALUE_WIDTH - 8); }

void prepare_heads(bool writes_cache) {
  const uint query_jobs = ROWS * KEY_RUNS;
  for (uint job = gl_SubgroupID; job < query_jobs + (APPENDS ? KEY_RUNS + VALUE_RUNS : 0); job += SUBGROUPS) {
    if (job < query_jobs) {
      const uint row = job / KEY_RUNS, element = job % KEY_RUNS * RUN + 2 * LANE;
      const vec2 pair = query_pair(sequence.first_token + token_of(row), head_of(row), element);
      if (element < KEY_WIDTH) heads[(row * KEY_WIDTH + element) / 2] = pair;
    } else if (APPENDS) {
      const bool is_key = job < query_jobs + KEY_RUNS;
      const uint element = (job - query_jobs - (is_key ? 0 : KEY_RUNS)) * RUN + 2 * LANE;
      const vec2 pair = is_key ? key_pair(sequence.first_token, kv_head, element)
                               : value_pair(sequence.first_token, kv_head, element);
      if (element >= (is_key ? KEY_WIDTH : VALUE_WIDTH)) continue;
      heads[((is_key ? ROWS : ROWS + 1) * KEY_WIDTH + element) / 2] = pair;
      const uint start = is_key ? key_start(sequence.past) : value_start(sequence.past);
      if (writes_cache) store_pair(page_of(sequence, sequence.past, kv_head), start + element, pair);
    }
  }
  barrier();
}

Octet queries[ROWS * KEY_OCTETS], sums[ROWS * VALUE_OCTETS];
Octet keys[IN_FLIGHT * KEY_OCTETS], values[IN_FLIGHT * VALUE_OCTETS];
float largest[ROWS], total[ROWS];

// What lies in a page beyond the end may be NaN, so the last key is read in its place.
void fetch(uint first, uint end) {
  UNROLL for (uint k = 0; k < IN_FLIGHT; ++k) {
    const uint index = min(first + k * TEAMS + THREAD / TEAM, end - 1);
    const Address page = page_of(sequence, index, kv_head);
    UNROLL for (uint i = 0; i < KEY_OCTETS; ++i) {
      keys[k * KEY_OCTETS + i] = cached_octet(page, key_start(index) + key_element(i));
    }
    UNROLL for (uint i = 0; i < VALUE_OCTETS; ++i) {
      values[k * VALUE_OCTETS + i] = cached_octet(page, value_start(index) + value_element(i));
    }
  }
}

float team_score(uint row, uint k) {
  vec4 products = vec4(0);
  UNROLL for (uint i = 0; i < KEY_OCTETS; ++i) {
    const Octet query = queries[row * KEY_OCTETS + i], key = keys[k * KEY_OCTETS + i];
    products += query[0] * key[0] + query[1] * key[1];
  }
  float product = sum_of(products);
  UNROLL for (uint offset = 1; offset < TEAM; offset *= 2) product += subgroupShuffleXor(product, offset);
  return score_of(product);
}

// Takes the first `count` of the fetched keys into a row's softmax, as far as they are in `range`.
void absorb(uint row, uint first, uint count, uvec2 range) {
  float scores[IN_FLIGHT], top = largest[row];
  UNROLL for (uint k = 0; k < count; ++k) {
    const uint index = first + k * TEAMS + THREAD / TEAM;
    const float score = team_score(row, k);
    scores[k] = index >= range.x && index < range.y ? score : 2 * NO_SCORE;
    top = max(top, scores[k]);
  }
  const float shrink = exp2(largest[row] - top);
  largest[row] = top;
  total[row] *= shrink;
  UNROLL for (uint i = 0; i < VALUE_OCTETS; ++i) sums[row * VALUE_OCTETS + i] *= shrink;
  UNROLL for (uint k = 0; k < count; ++k) {
    const float weight = exp2(scores[k] - top);
    total[row] += weight;
    UNROLL for (uint i = 0; i < VALUE_OCTETS; ++i) {
      sums[row * VALUE_OCTETS + i] += weight * values[k * VALUE_OCTETS + i];
    }
  }
}

// Merges the teams of each subgroup, and leaves the subgroups' results in shared memory.
void share_row(uint row) {
  const float top = subgroupMax(largest[row]), shrink = exp2(largest[row] - top);
  const float weight = subgroupAdd(LANE % TEAM == 0 ? total[row] * shrink : 0);
  if (LANE == 0) subgroup_softmax[gl_SubgroupID] = vec2(top, weight);
  UNROLL for (uint i = 0; i < 2 * VALUE_OCTETS; ++i) {
    vec4 sum = sums[row * VALUE_OCTETS + i / 2][i % 2] * shrink;
    UNROLL for (uint offset = TEAM; offset < SUBGROUP; offset *= 2) sum += subgroupShuffleXor(sum, offset);
    const uint element = own_element(i / 2) + 4 * (i % 2);
    if (LANE < TEAM && element < VALUE_WIDTH) subgroup_sums[(gl_SubgroupID * VALUE_WIDTH + element) / 4] = sum;
  }
}

// Each merges parts into one element's sum, the largest score and the total weight.
vec3 merge_subgroups(uint element) {
  float top = NO_SCORE;
  UNROLL for (uint i = 0; i < SUBGROUPS; ++i) top = max(top, subgroup_softmax[i].x);
  vec2 sum = vec2(0);
  UNROLL for (uint i = 0; i < SUBGROUPS; ++i) {
    const float part = subgroup_sums[(i * VALUE_WIDTH + element) / 4][element % 4];
    sum += exp2(subgroup_softmax[i].x - top) * vec2(part, subgroup_softmax[i].y);
  }
  return vec3(sum.x, top, sum.y);
}

vec3 merge_splits(CoherentFloats partials, uint row, uint splits, uint element) {
  vec3 merged = vec3(0, NO_SCORE, 0);
  for (uint i = 0; i < splits; ++i) {
    const uint first = (i * ROWS + row) * PARTIAL;
    const vec3 part = vec3(partials.at[first + 2 + element], partials.at[first], partials.at[first + 1]);
    const float top = max(merged.y, part.y);
    merged = merged * exp2(merged.y - top) + part * exp2(part.y - top);
    merged.y = top;
  }
  return merged;
}

void store_result(uint row, uint element, vec3 merged) {
  const uint head = (sequence.first_token + token_of(row)) * HEADS + head_of(row);
  const float sink = exp2(min(sink_of(head_of(row)) - merged.y, 120));
  WritableFloats(p.result).at[head * VALUE_SIZE + element] = merged.x / (merged.z + sink);
}

void main() {
  const uint split = WORKGROUP % p.splits, job = WORKGROUP / p.splits, block = job / KV_HEADS;
  const uint token_blocks = divide_up(GROUP, ROWS);
  const uint sequence_index = DECODES ? block / token_blocks : sequence_of_block(block, GROUP, ROWS);
  kv_head = job % KV_HEADS;
  sequence = sequence_at(sequence_index);
  first_row = ROWS * (DECODES ? block % token_blocks : block - first_block(sequence_index, GROUP, ROWS));
  if (first_row >= sequence.tokens * GROUP) return;
  row_count = min(ROWS, sequence.tokens * GROUP - first_row);

  // A split is worth its merge only from two rounds of the loop on.
  const uint stride = IN_FLIGHT * TEAMS;
  const uvec2 seen = uvec2(visible_from(sequence, token_of(0)).x,
                           APPENDS ? sequence.past : visible_from(sequence, token_of(ROWS - 1)).y);
  const uint split_size = stride * max(2, divide_up(seen.y - seen.x, stride * p.splits));
  const uint splits = max(1, divide_up(seen.y - seen.x, split_size));
  if (split >= splits) return;
  const uint begin = seen.x + split * split_size, end = min(seen.y, begin + split_size);

  if (begin < end) fetch(begin, end);
  prepare_heads(split == 0 && first_row == 0);
  UNROLL for (uint row = 0; row < ROWS; ++row) {
    UNROLL for (uint i = 0; i < KEY_OCTETS; ++i) {
      queries[row * KEY_OCTETS + i] =
          own_element(i) < KEY_WIDTH ? shared_octet(row * KEY_WIDTH + key_element(i)) : Octet(0);
    }
    UNROLL for (uint i = 0; i < VALUE_OCTETS; ++i) sums[row * VALUE_OCTETS + i] = Octet(0);
    largest[row] = NO_SCORE;
    total[row] = 0;
  }
  for (uint first = begin; first < end; first += stride) {
    UNROLL for (uint row = 0; row < ROWS; ++row) {
      absorb(row, first, IN_FLIGHT, min(visible_from(sequence, token_of(row)), end));
    }
    if (first + stride < end) fetch(first + stride, end);
  }
  if (APPENDS && split == 0) {  // the first team takes the new token, which may not have reached the cache yet
    UNROLL for (uint i = 0; i < KEY_OCTETS; ++i) keys[i] = shared_octet(ROWS * KEY_WIDTH + key_element(i));
    UNROLL for (uint i = 0; i < VALUE_OCTETS; ++i) values[i] = shared_octet((ROWS + 1) * KEY_WIDTH + value_element(i));
    UNROLL for (uint row = 0; row < ROWS; ++row) absorb(row, 0, 1, uvec2(0, 1));
  }

  CoherentFloats partials =
      CoherentFloats(advance(advance(p.arrivals, 1, ARRIVAL_BYTES), job * p.splits, 4 * ROWS * PARTIAL));
  UNROLL for (uint row = 0; row < ROWS; ++row) {
    if (row > 0) barrier();
    share_row(row);
    barrier();
    for (uint element = THREAD; element < VALUE_SIZE && row < row_count; element += THREADS) {
      const vec3 merged = merge_subgroups(element);
      const uint first = (split * ROWS + row) * PARTIAL;
      if (!DECODES || splits == 1) {
        store_result(row, element, merged);
      } else {
        partials.at[first + 2 + element] = merged.x;
        if (element < 2) partials.at[first + element] = merged[1 + element];
        if (VALUE_SIZE == 1) partials.at[first + 1] = merged.z;
      }
    }
  }
  if (!DECODES || splits == 1) return;

  memoryBarrierBuffer();
  barrier();
  if (THREAD == 0) {
    arrived_last = atomicAdd(CoherentWords(p.arrivals).at[job], 1) == splits - 1;
    if (arrived_last) atomicExchange(CoherentWords(p.arrivals).at[job], 0);
  }
  barrier();
  if (!arrived_last) return;
  memoryBarrierBuffer();
  for (uint i = THREAD; i < row_count * VALUE_SIZE; i += THREADS) {
    store_result(i / VALUE_SIZE, i % VALUE_SIZE, merge_splits(partials, i / VALUE_SIZE, splits, i % VALUE_SIZE));
  }
}
