// Rows of a matrix as f32: a workgroup a row, a thread a group. Bound by latency.
#version 460
#include "invocation.glsl"
#include "weights.glsl"

layout(push_constant) uniform Parameters {
  Address matrix;
  Address ids;
  Address result;
  uint rows;
  uint columns;
  FIRST_WORKGROUP;
} p;

void main() {
  const uint id = Words(p.ids).at[WORKGROUP], row = min(id, p.rows - 1), groups = divide_up(p.columns, 32);
  const Address result = advance(p.result, WORKGROUP, 4 * p.columns);
  share_table(p.matrix);
  barrier();
  for (uint group = THREAD; group < groups; group += THREADS) {
    const Group g = load_group(tile_address(p.matrix, row / TILE, groups), groups, row % TILE, group);
    const vec4 factors = factors_of(g, row % TILE, group);
    UNROLL for (uint i = 0; i < 8; ++i) {
      const vec4 weights = id == row ? weights_of(g, row % TILE, factors, i) : vec4(0);
      if (QUANTISED) WritableVectors(result).at[8 * group + i] = weights;
      UNROLL for (uint j = 0; j < 4; ++j) {
        const uint column = 32 * group + 4 * i + j;
        if (!QUANTISED && column < p.columns) WritableFloats(result).at[column] = weights[j];
      }
    }
  }
}
