// The input of product_cooperative: each row, after an RMS norm if there is one, as f16 in whole groups. Activations
// outgrow f16 in some models, so a row is divided by a power of two, which the product multiplies back. A workgroup a
// row; bound by memory.
#version 460
#include "invocation.glsl"
#include "reductions.glsl"

layout(constant_id = 2) const bool ALIGNED = true;

layout(push_constant) uniform Parameters {
  Address source;
  Address weight;
  Address result;
  Address scales;
  uint width;
  float epsilon;  // negative for no norm
  FIRST_WORKGROUP;
} p;

vec4 weigh(vec4 x, uint index) { return given(p.weight) ? x * load_vector(p.weight, index, p.width, ALIGNED) : x; }

void main() {
  const Address row = advance(p.source, WORKGROUP, 4 * p.width);
  const uint quads = 4 * divide_up(p.width, 32);
  float squares = 0, largest = 0;
  for (uint i = THREAD; i < 2 * quads; i += THREADS) {
    const vec4 x = load_vector(row, i, p.width, ALIGNED);
    squares += dot(x, x);
    largest = max(largest, largest_of(abs(weigh(x, i))));
  }
  const uint exponent = clamp(floatBitsToUint(workgroup_max(largest)) >> 23, 32, 254) - 10;  // leaves it below 2^11
  const float divisor = p.epsilon >= 0 ? inversesqrt(workgroup_sum(squares) / float(p.width) + p.epsilon) : 1;
  if (THREAD == 0) WritableFloats(p.scales).at[WORKGROUP] = uintBitsToFloat(exponent << 23) * divisor;

  const float factor = uintBitsToFloat((254 - exponent) << 23);
  for (uint i = THREAD; i < quads; i += THREADS) {
    const vec4 a = factor * weigh(load_vector(row, 2 * i, p.width, ALIGNED), 2 * i);
    const vec4 b = factor * weigh(load_vector(row, 2 * i + 1, p.width, ALIGNED), 2 * i + 1);
    WritableQuads(p.result).at[WORKGROUP * quads + i] =
        uvec4(nearest_halves(a.xz), nearest_halves(a.yw), nearest_halves(b.xz), nearest_halves(b.yw));
  }
}
