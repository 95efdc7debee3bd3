// Flash attention on matrix units, for prefill. A subgroup keeps M rows (token and head) of one KV head in registers,
// and the workgroup walks the keys a page at a time through shared memory. Which lane holds which element of a matrix
// is the device's secret, so scores pass through shared memory too, and that bounds the speed.
#version 460
#include "invocation.glsl"
#include "cooperative.glsl"
#include "attention.glsl"

const uint ROWS = SUBGROUPS * M;
const uint KEY_QUADS = KEY_WIDTH / 8, VALUE_QUADS = VALUE_WIDTH / 8;
// Odd strides put eight lines on different banks.
const uint KEY_STRIDE = KEY_QUADS + 1, VALUE_STRIDE = VALUE_QUADS + 1, SCORE_STRIDE = PAGE / 4 + 1;
const uint VALUE_LINES = PAGE * KEY_STRIDE, OWN_LINES = VALUE_LINES + PAGE * VALUE_STRIDE;
const uint KEY_LOADS = (PAGE * KEY_QUADS + THREADS - 1) / THREADS;
const uint VALUE_LOADS = (PAGE * VALUE_QUADS + THREADS - 1) / THREADS;
const uint ROW_LANES = SUBGROUP / M, LANE_VECTORS = PAGE / 4 / ROW_LANES;
const uint QUERY_LINES = ROWS * KEY_STRIDE, LOOP_LINES = OWN_LINES + ROWS * SCORE_STRIDE;
// The sums are rescaled only when a score beats the reference by this much, which is rare. f16 holds weights to 2^8.
const float HEADROOM = 8;

// First the queries; then a page's keys and values, and for each subgroup its scores, which its weights replace.
shared uvec4 lines[QUERY_LINES > LOOP_LINES ? QUERY_LINES : LOOP_LINES];

Sequence sequence;
uint kv_head, first_row, row_count;
uvec4 keys[KEY_LOADS], values[VALUE_LOADS];

uint token_of(uint row) { return (first_row + min(row, row_count - 1)) / GROUP; }
uint head_of(uint row) { return kv_head * GROUP + (first_row + min(row, row_count - 1)) % GROUP; }

void share_queries() {
  for (uint job = 0; job < M * KEY_RUNS; ++job) {
    const uint row = gl_SubgroupID * M + job / KEY_RUNS, element = job % KEY_RUNS * RUN + 2 * LANE;
    const uint word = nearest_halves(query_pair(sequence.first_token + token_of(row), head_of(row), element));
    const uvec4 quad =
        uvec4(word, subgroupShuffleXor(word, 1), subgroupShuffleXor(word, 2), subgroupShuffleXor(word, 3));
    if (LANE % 4 == 0 && element < KEY_WIDTH) lines[row * KEY_STRIDE + element / 8] = quad;
  }
}

uvec4 cached_halves(Address page, uint quad) {
  if (CACHE_BITS == 16) return Quads(page).at[quad];
  const Octet x = cached_octet(page, 8 * quad);
  return uvec4(nearest_halves(x[0].xy), nearest_halves(x[0].zw), nearest_halves(x[1].xy), nearest_halves(x[1].zw));
}

// A value that nobody may see can be NaN, which a weight of zero would not remove.
void fetch(uint first, uvec2 seen) {
  const Address page = page_of(sequence, first, kv_head);
  UNROLL for (uint i = 0; i < KEY_LOADS; ++i) {
    keys[i] = cached_halves(page, min(THREAD + i * THREADS, PAGE * KEY_QUADS - 1));
  }
  UNROLL for (uint i = 0; i < VALUE_LOADS; ++i) {
    const uint quad = min(THREAD + i * THREADS, PAGE * VALUE_QUADS - 1), index = first + quad / VALUE_QUADS;
    values[i] = index >= seen.x && index < seen.y ? cached_halves(page, PAGE * KEY_QUADS + quad) : uvec4(0);
  }
}

void share_page() {
  UNROLL for (uint i = 0; i < KEY_LOADS; ++i) {
    const uint quad = THREAD + i * THREADS;
    if (quad < PAGE * KEY_QUADS) lines[quad + quad / KEY_QUADS] = keys[i];
  }
  UNROLL for (uint i = 0; i < VALUE_LOADS; ++i) {
    const uint quad = THREAD + i * THREADS;
    if (quad < PAGE * VALUE_QUADS) lines[VALUE_LINES + quad + quad / VALUE_QUADS] = values[i];
  }
}

void main() {
  // The last blocks of a causal sequence take longest, so they start first.
  const uint blocks = p.splits, block = blocks - 1 - WORKGROUP / KV_HEADS;
  const uint sequence_index = sequence_of_block(block, GROUP, ROWS);
  kv_head = WORKGROUP % KV_HEADS;
  sequence = sequence_at(sequence_index);
  first_row = ROWS * (block - first_block(sequence_index, GROUP, ROWS));
  if (first_row >= sequence.tokens * GROUP) return;
  row_count = min(ROWS, sequence.tokens * GROUP - first_row);
  const uvec2 seen = uvec2(visible_from(sequence, token_of(0)).x, visible_from(sequence, token_of(ROWS - 1)).y);

  share_queries();
  meet_subgroup();
  Left queries[KEY_WIDTH / K];
  UNROLL for (uint i = 0; i < KEY_WIDTH / K; ++i) {
    coopMatLoad(queries[i], lines, gl_SubgroupID * M * KEY_STRIDE + i * K / 8, KEY_STRIDE, BY_ROWS);
  }
  Sums sums[VALUE_WIDTH / N];
  UNROLL for (uint i = 0; i < VALUE_WIDTH / N; ++i) sums[i] = Sums(0.0);

  // Lanes M apart share a row.
  const uint row = gl_SubgroupID * M + LANE % M, part = LANE / M;
  const uint own_lines = OWN_LINES + gl_SubgroupID * M * SCORE_STRIDE, own_line = OWN_LINES + row * SCORE_STRIDE;
  const uvec2 range = visible_from(sequence, token_of(row));
  float reference = NO_SCORE, total = 0;

  fetch(seen.x / PAGE * PAGE, seen);
  [[dont_unroll]] for (uint first = seen.x / PAGE * PAGE; first < seen.y; first += PAGE) {
    barrier();
    share_page();
    barrier();
    if (first + PAGE < seen.y) fetch(first + PAGE, seen);

    UNROLL for (uint key = 0; key < PAGE; key += N) {
      Sums products = Sums(0.0);
      UNROLL for (uint i = 0; i < KEY_WIDTH / K; ++i) {
        Right right;
        coopMatLoad(right, lines, key * KEY_STRIDE + i * K / 8, KEY_STRIDE, BY_COLUMNS);
        products = coopMatMulAdd(queries[i], right, products);
      }
      coopMatStore(products, lines, own_lines + key / 4, SCORE_STRIDE, BY_ROWS);
    }
    meet_subgroup();

    vec4 scores[LANE_VECTORS];
    UNROLL for (uint i = 0; i < LANE_VECTORS; ++i) {
      const vec4 products = uintBitsToFloat(lines[own_line + part * LANE_VECTORS + i]);
      scores[i] = vec4(score_of(products.x), score_of(products.y), score_of(products.z), score_of(products.w));
    }
    if (first < range.x || first + PAGE > range.y) {
      UNROLL for (uint i = 0; i < LANE_VECTORS; ++i) {
        const uvec4 index = first + 4 * (part * LANE_VECTORS + i) + uvec4(0, 1, 2, 3);
        scores[i] = mix(vec4(2 * NO_SCORE), scores[i], lessThan(index - range.x, uvec4(range.y - range.x)));
      }
    }
    float top = reference;
    UNROLL for (uint i = 0; i < LANE_VECTORS; ++i) top = max(top, largest_of(scores[i]));
    UNROLL for (uint offset = M; offset < SUBGROUP; offset *= 2) top = max(top, subgroupShuffleXor(top, offset));
    meet_subgroup();

    // The subgroup meets outside the branches: lavapipe counts such a meeting as a barrier of the whole workgroup.
    const bool rescales = subgroupOr(uint(top > reference + HEADROOM)) != 0;
    if (rescales) {
      const float shrink = exp2(reference - top);
      reference = top;
      total *= shrink;
      for (uint i = part; i < N / 4; i += ROW_LANES) lines[own_line + i] = uvec4(floatBitsToUint(shrink));
    }
    meet_subgroup();
    if (rescales) {
      Sums factors;
      coopMatLoad(factors, lines, own_lines, SCORE_STRIDE, BY_ROWS);
      UNROLL for (uint i = 0; i < VALUE_WIDTH / N; ++i) sums[i] = sums[i] * factors;
    }
    meet_subgroup();
    UNROLL for (uint i = 0; i < LANE_VECTORS; i += 2) {
      const vec4 a = exp2(scores[i] - reference), b = exp2(scores[i + 1] - reference);
      total += sum_of(a + b);
      lines[own_line + (part * LANE_VECTORS + i) / 2] =
          uvec4(nearest_halves(a.xy), nearest_halves(a.zw), nearest_halves(b.xy), nearest_halves(b.zw));
    }
    meet_subgroup();

    UNROLL for (uint key = 0; key < PAGE; key += K) {
      Left weights;
      coopMatLoad(weights, lines, own_lines + key / 8, SCORE_STRIDE, BY_ROWS);
      UNROLL for (uint i = 0; i < VALUE_WIDTH / N; ++i) {
        Right right;
        coopMatLoad(right, lines, VALUE_LINES + key * VALUE_STRIDE + i * N / 8, VALUE_STRIDE, BY_ROWS);
        sums[i] = coopMatMulAdd(weights, right, sums[i]);
      }
    }
  }

  UNROLL for (uint offset = M; offset < SUBGROUP; offset *= 2) total += subgroupShuffleXor(total, offset);
  const float factor = 1 / (total + exp2(min(sink_of(head_of(row)) - reference, 120)));
  const uint head = (sequence.first_token + token_of(row)) * HEADS + head_of(row);
  UNROLL for (uint i = 0; i < VALUE_WIDTH / N; ++i) {
    meet_subgroup();
    coopMatStore(sums[i], lines, own_lines, SCORE_STRIDE, BY_ROWS);
    meet_subgroup();
    for (uint vector = part; vector < N / 4 && row < row_count; vector += ROW_LANES) {
      const uint element = i * N + 4 * vector;
      if (element >= VALUE_SIZE) break;
      WritableVectors(p.result).at[(head * VALUE_SIZE + element) / 4] =
          factor * uintBitsToFloat(lines[own_line + vector]);
    }
  }
}
