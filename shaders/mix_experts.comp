// The weighted sum of each row's experts, in the order of their ranks, and the residual. Bound by memory.
#version 460
#include "invocation.glsl"

layout(constant_id = 2) const uint EXPERTS = 1;
layout(constant_id = 3) const uint TOP_K = 1;

layout(push_constant) uniform Parameters {
  Address products;
  Address ids;
  Address weights;
  Address residual;
  Address result;
  uint count;
  uint width;
  FIRST_WORKGROUP;
} p;

void main() {
  const uint index = WORKGROUP * THREADS + THREAD, row = index / p.width, column = index % p.width;
  if (index >= p.count) return;
  float sum = 0;
  UNROLL for (uint rank = 0; rank < TOP_K; ++rank) {
    const uint choice = row * TOP_K + rank;
    const float term = Floats(p.weights).at[choice] * Floats(p.products).at[choice * p.width + column];
    sum += Words(p.ids).at[choice] < EXPERTS ? term : 0;
  }
  WritableFloats(p.result).at[index] = given(p.residual) ? sum + Floats(p.residual).at[index] : sum;
}
