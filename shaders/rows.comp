// Norms, softmax and reductions: a workgroup a row. Bound by memory.
#version 460
#include "invocation.glsl"
#include "functions.glsl"
#include "reductions.glsl"

layout(constant_id = 2) const uint KIND = 0;
layout(constant_id = 3) const uint FUNCTION = 0;

const uint SUM = 0, MEAN = 1, MAXIMUM = 2, MINIMUM = 3;  // in the order of kit::Reduction
const uint RMS_NORM = 4, LAYER_NORM = 5, SOFTMAX = 6;

layout(push_constant) uniform Parameters {
  Address source;
  Address weight;
  Address bias;
  Address result;
  Address gate;  // these three finish a norm: scale * (residual + function(gate) * norm)
  Address residual;
  float scale;
  uint width;
  float epsilon;
  FIRST_WORKGROUP;
} p;

#define EACH_COLUMN for (uint i = THREAD; i < p.width; i += THREADS)

float row_sum(Floats x) {
  float sum = 0;
  EACH_COLUMN sum += x.at[i];
  return workgroup_sum(sum);
}

float row_extreme(Floats x, float direction) {
  float largest = -INFINITY;
  EACH_COLUMN largest = max(largest, direction * x.at[i]);
  return direction * workgroup_max(largest);
}

void normalise(Floats x, WritableFloats result) {
  const float mean = KIND == LAYER_NORM ? row_sum(x) / float(p.width) : 0;
  float squares = 0;
  EACH_COLUMN squares += (x.at[i] - mean) * (x.at[i] - mean);
  const float factor = inversesqrt(workgroup_sum(squares) / float(p.width) + p.epsilon);
  EACH_COLUMN {
    float y = (x.at[i] - mean) * factor;
    if (given(p.weight)) y *= Floats(p.weight).at[i];
    if (given(p.bias)) y += Floats(p.bias).at[i];
    if (given(p.gate)) y *= apply(FUNCTION, Floats(p.gate).at[WORKGROUP * p.width + i]);
    if (given(p.residual)) y += Floats(p.residual).at[WORKGROUP * p.width + i];
    result.at[i] = p.scale * y;
  }
}

void softmax(Floats x, WritableFloats result) {
  const float largest = row_extreme(x, 1);
  float sum = 0;
  EACH_COLUMN sum += exp(x.at[i] - largest);
  sum = workgroup_sum(sum);
  EACH_COLUMN result.at[i] = exp(x.at[i] - largest) / sum;
}

void main() {
  Floats x = Floats(advance(p.source, WORKGROUP, 4 * p.width));
  WritableFloats result = WritableFloats(advance(p.result, WORKGROUP, KIND <= MINIMUM ? 4 : 4 * p.width));
  if (KIND == SOFTMAX) {
    softmax(x, result);
  } else if (KIND >= RMS_NORM) {
    normalise(x, result);
  } else {
    const float reduced = KIND <= MEAN ? row_sum(x) : row_extreme(x, KIND == MAXIMUM ? 1.0 : -1.0);
    if (THREAD == 0) result.at[0] = KIND == MEAN ? reduced / float(p.width) : reduced;
  }
}
