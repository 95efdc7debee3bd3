// moe_route: a workgroup a row. Each expert counts those that come before it, which needs no sort. Bound by latency.
#version 460
#include "invocation.glsl"

layout(constant_id = 2) const uint EXPERTS = 1;
layout(constant_id = 3) const uint TOP_K = 1;
layout(constant_id = 4) const bool NORMALISE = true;

layout(push_constant) uniform Parameters {
  Address logits;
  Address scales;
  Address ids;
  Address weights;
  FIRST_WORKGROUP;
} p;

shared float logits[EXPERTS];
shared uint chosen[TOP_K];

void main() {
  for (uint id = THREAD; id < EXPERTS; id += THREADS) {
    const uint bits = Words(p.logits).at[WORKGROUP * EXPERTS + id];
    logits[id] = bits << 1 > 0xFF000000u ? -INFINITY : uintBitsToFloat(bits);
  }
  barrier();
  for (uint id = THREAD; id < EXPERTS; id += THREADS) {
    const float own = logits[id];
    uint rank = 0;
    for (uint other = 0; other < EXPERTS; ++other) {
      rank += uint(other < id ? logits[other] >= own : logits[other] > own);
    }
    if (rank < TOP_K) chosen[rank] = id;
  }
  barrier();
  if (gl_SubgroupID > 0) return;

  const float top = logits[chosen[0]];
  float total = 0;
  for (uint i = LANE; i < (NORMALISE ? TOP_K : EXPERTS); i += SUBGROUP) {
    total += exp(logits[NORMALISE ? chosen[i] : i] - top);
  }
  total = subgroupAdd(total);
  for (uint rank = LANE; rank < TOP_K; rank += SUBGROUP) {
    const uint id = chosen[rank];
    WritableWords(p.ids).at[WORKGROUP * TOP_K + rank] = id;
    WritableFloats(p.weights).at[WORKGROUP * TOP_K + rank] =
        exp(logits[id] - top) / total * (given(p.scales) ? Floats(p.scales).at[id] : 1);
  }
}
