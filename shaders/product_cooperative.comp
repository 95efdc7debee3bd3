// Prefill and batches on matrix units. The input comes from narrow_rows as f16; weights are widened to f16 on their way
// into shared memory, so no second copy of them exists. The next step's loads are in flight while this one multiplies.
// Bound by the matrix units and by shared memory or, with few tokens, by the latency of those loads.
#version 460
#include "invocation.glsl"
#include "cooperative.glsl"
#include "product.glsl"

layout(constant_id = 18) const uint OWN_DOWN = 4;    // a subgroup's matrices along the tokens
layout(constant_id = 19) const uint OWN_ACROSS = 4;  // and along the rows
layout(constant_id = 20) const uint SUBGROUPS_DOWN = 2;
layout(constant_id = 21) const uint SUBGROUPS_ACROSS = 2;
layout(constant_id = 22) const uint SUBGROUPS_DEEP = 1;  // that divide a step's columns, and add their sums at the end
layout(constant_id = 23) const uint DEPTH = 1;           // groups a step
layout(constant_id = 24) const uint STAGES = 1;
layout(constant_id = 25) const bool WHOLE_VECTORS = true;  // the rows are a multiple of 4

const uint ROWS = SUBGROUPS_ACROSS * OWN_ACROSS * N;
const uint TOKENS = SUBGROUPS_DOWN * OWN_DOWN * M;
const uint STRIDE = 4 * DEPTH + 1;  // odd, so that eight lines fall on different banks
const uint STAGE = (ROWS + TOKENS) * STRIDE;
const uint WEIGHT_LOADS = (ROWS * DEPTH + THREADS - 1) / THREADS;
const uint INPUT_LOADS = (TOKENS * 4 * DEPTH + THREADS - 1) / THREADS;
const uint RESULT_STRIDE = N / 4 + 1, RESULT_LINES = M * RESULT_STRIDE;
const uint LAYER = SUBGROUPS_DOWN * SUBGROUPS_ACROSS, OWN_QUADS = 4 * DEPTH / SUBGROUPS_DEEP;

// Each stage's rows, then its tokens; at the end, each subgroup's sums.
shared uvec4 lines[STAGES * STAGE > SUBGROUPS * RESULT_LINES ? STAGES * STAGE : SUBGROUPS * RESULT_LINES];

Group weights[WEIGHT_LOADS];
uvec4 activations[INPUT_LOADS];
uint source_starts[INPUT_LOADS];
uint groups, first_row, first_token;

uint stored_row_of(uint job) { return expert_row + min(first_row + job % ROWS, p.rows[0] - 1); }

// Four weights as f16 in the order 0, 2, 1, 3, which costs no shuffle; narrow_rows orders the input likewise. A byte
// under the exponent of 1024 is 1024 plus that byte.
uvec2 halves_of(Group g, uint row, vec4 factors, uint i) {
  if (!QUANTISED) {
    const vec4 w = weights_of(g, row, factors, i);
    if (BITS == 32) return uvec2(nearest_halves(w.xz), nearest_halves(w.yw));
    return uvec2(packHalf2x16(w.xz), packHalf2x16(w.yw));
  }
  const uint bytes = quants_of(g, row, i) ^ (SIGNED ? 0x80808080u : 0);
  // In f16, a large offset or a rounded scale would each cost more than rounding the weight does. So the quants are
  // centred where the offset nearly vanishes, and the scale comes in two parts.
  const float scale = factors[i / 4], offset = factors[2 + i / 4];
  const float centre = HAS_OFFSET && scale != 0 ? clamp(round(-offset / scale), -512, 512) : 0;
  const f16vec2 zero = f16vec2(1024 + float(SIGNED ? 128 : ZERO_POINT) + centre);
  const float coarse = uintBitsToFloat(floatBitsToUint(scale) & 0xFFFFE000u);
  const f16vec2 high = f16vec2(coarse), low = f16vec2(scale - float(high.x));
  const f16vec2 rest = f16vec2(HAS_OFFSET ? fma(centre, scale, offset) : 0);
  precise f16vec2 even = unpackFloat2x16(bytes & 0x00FF00FFu | 0x64006400u) - zero;
  precise f16vec2 odd = unpackFloat2x16(bytes >> 8 & 0x00FF00FFu | 0x64006400u) - zero;
  if (SCALING < BLOCK_SHIFTED) return uvec2(packFloat2x16(fma(even, high, rest)), packFloat2x16(fma(odd, high, rest)));
  precise f16vec2 first = fma(even, high, fma(even, low, rest)), second = fma(odd, high, fma(odd, low, rest));
  return uvec2(packFloat2x16(first), packFloat2x16(second));
}

// Beyond an edge the last row, token or group is read again. Such results are dropped, and such groups meet zeros.
void fetch(uint first_group) {
  UNROLL for (uint i = 0; i < WEIGHT_LOADS; ++i) {
    const uint job = THREAD + i * THREADS, row = stored_row_of(job);
    if (ROWS * DEPTH % THREADS != 0 && job >= ROWS * DEPTH) continue;
    const uint group = min(first_group + job / ROWS, groups - 1);
    weights[i] = load_group(tile_address(p.matrices[0], row / TILE, groups), groups, row % TILE, group);
  }
  UNROLL for (uint i = 0; i < INPUT_LOADS; ++i) {
    const uint quad = 4 * first_group + THREAD % (4 * DEPTH);
    activations[i] = DEPTH == 1 || quad < 4 * groups ? Quads(p.source).at[source_starts[i] + quad] : uvec4(0);
  }
}

void share(uint first_group, uint stage) {
  UNROLL for (uint i = 0; i < WEIGHT_LOADS; ++i) {
    const uint job = THREAD + i * THREADS;
    if (ROWS * DEPTH % THREADS != 0 && job >= ROWS * DEPTH) continue;
    const uint row = stored_row_of(job) % TILE;
    const vec4 factors = factors_of(weights[i], row, first_group + job / ROWS);
    UNROLL for (uint quad = 0; quad < 4; ++quad) {
      lines[stage + job % ROWS * STRIDE + 4 * (job / ROWS) + quad] =
          uvec4(halves_of(weights[i], row, factors, 2 * quad), halves_of(weights[i], row, factors, 2 * quad + 1));
    }
  }
  UNROLL for (uint i = 0; i < INPUT_LOADS; ++i) {
    const uint job = THREAD + i * THREADS;
    if (TOKENS * 4 * DEPTH % THREADS != 0 && job >= TOKENS * 4 * DEPTH) continue;
    lines[stage + (ROWS + job / (4 * DEPTH)) * STRIDE + job % (4 * DEPTH)] = activations[i];
  }
}

void store_vector(uint token, uint row, vec4 sums) {
  const uint result_row = result_row_of(token);
  if (result_row == NOBODY || row >= p.rows[0]) return;
  sums *= Floats(p.source_factors).at[source_row_of(result_row)];
  if (!WHOLE_VECTORS) {
    for (uint i = 0; i < 4; ++i) store_product(result_row, row + i, sums[i]);
    return;
  }
  const uint index = (result_row * p.rows[0] + row) / 4;
  if (given(p.biases[0])) sums += Vectors(p.biases[0]).at[(expert_row + row) / 4];
  const vec4 other = FINISH == STORE ? vec4(0) : WritableVectors(p.other).at[index];
  UNROLL for (uint i = 0; i < 4; ++i) sums[i] = finish(FINISH, sums[i], other[i]);
  WritableVectors(p.results[0]).at[index] = sums;
}

void meet_layers() {
  if (SUBGROUPS_DEEP > 1) barrier();
  else meet_subgroup();
}

void main() {
  const uint across = divide_up(p.rows[0], ROWS);
  groups = divide_up(p.columns, 32);
  first_row = WORKGROUP % across * ROWS;
  first_token = WORKGROUP / across * TOKENS;
  if (!find_expert(first_token)) return;
  share_table(p.matrices[0]);
  if (TABLE_SIZE > 1) barrier();
  UNROLL for (uint i = 0; i < INPUT_LOADS; ++i) {
    source_starts[i] = 4 * groups * source_row_of(result_row_of(first_token + (THREAD + i * THREADS) / (4 * DEPTH)));
  }
  const uint own_row = gl_SubgroupID % SUBGROUPS_ACROSS * OWN_ACROSS * N;
  const uint own_token = gl_SubgroupID % LAYER / SUBGROUPS_ACROSS * OWN_DOWN * M;
  const uint layer = SUBGROUPS_DEEP > 1 ? gl_SubgroupID / LAYER : 0;

  Sums sums[OWN_DOWN * OWN_ACROSS];
  UNROLL for (uint i = 0; i < OWN_DOWN * OWN_ACROSS; ++i) sums[i] = Sums(0.0);
  fetch(0);
  uint stage = 0;
  [[dont_unroll]] for (uint group = 0; group < groups; group += DEPTH) {
    share(group, stage);
    barrier();
    if (group + DEPTH < groups) fetch(group + DEPTH);
    UNROLL for (uint own_quad = 0; own_quad < OWN_QUADS; own_quad += K / 8) {
      const uint quad = layer * OWN_QUADS + own_quad;
      Right right[OWN_ACROSS];
      UNROLL for (uint r = 0; r < OWN_ACROSS; ++r) {
        coopMatLoad(right[r], lines, stage + (own_row + r * N) * STRIDE + quad, STRIDE, BY_COLUMNS);
      }
      UNROLL for (uint t = 0; t < OWN_DOWN; ++t) {
        Left left;
        coopMatLoad(left, lines, stage + (ROWS + own_token + t * M) * STRIDE + quad, STRIDE, BY_ROWS);
        UNROLL for (uint r = 0; r < OWN_ACROSS; ++r) {
          sums[t * OWN_ACROSS + r] = coopMatMulAdd(left, right[r], sums[t * OWN_ACROSS + r]);
        }
      }
    }
    if (STAGES == 1) barrier();
    else stage = STAGE - stage;
  }
  barrier();

  // Which lane holds which sum is the device's secret, so they pass through shared memory.
  const uint own_lines = gl_SubgroupID * RESULT_LINES;
  UNROLL for (uint i = 0; i < OWN_DOWN * OWN_ACROSS; ++i) {
    coopMatStore(sums[i], lines, own_lines, RESULT_STRIDE, BY_ROWS);
    meet_layers();
    UNROLL for (uint first = 0; first < M * N / 4; first += SUBGROUP) {
      const uint line = (first + LANE) / (N / 4), vector = (first + LANE) % (N / 4);
      if (line >= M || layer > 0) continue;
      const uint place = own_lines + line * RESULT_STRIDE + vector;
      vec4 total = uintBitsToFloat(lines[place]);
      UNROLL for (uint j = 1; j < SUBGROUPS_DEEP; ++j) {
        total += uintBitsToFloat(lines[place + j * LAYER * RESULT_LINES]);
      }
      store_vector(first_token + own_token + i / OWN_ACROSS * M + line,
                   first_row + own_row + i % OWN_ACROSS * N + 4 * vector, total);
    }
    meet_layers();
  }
}
