// A thread for each token and channel. A slot holds the TAPS - 1 rows before a sequence, and may be read and written in
// one step, so the thread of the first token does all that touches it. Bound by memory.
#version 460
#include "invocation.glsl"
#include "functions.glsl"

layout(constant_id = 2) const uint TAPS = 4;
layout(constant_id = 3) const uint FUNCTION = 0;

layout(push_constant) uniform Parameters {
  Address source;
  Address weight;
  Address bias;
  Address result;
  Address cache;
  Address slots;
  Address sequences;
  uint sequence_count;
  uint channels;
  FIRST_WORKGROUP;
} p;

#include "sequences.glsl"

const uint KEPT = TAPS - 1;

uint channel;
uvec2 span, slots;

// Row `index` of the kept rows followed by the sequence's own.
float row_at(uint index) {
  if (index >= KEPT) return Floats(p.source).at[(span.x + index - KEPT) * p.channels + channel];
  if (slots.x == NOBODY) return 0;
  return WritableFloats(advance(p.cache, slots.x, 4 * KEPT * p.channels)).at[index * p.channels + channel];
}

void convolve(uint token) {
  float sum = given(p.bias) ? Floats(p.bias).at[channel] : 0;
  UNROLL for (uint j = 0; j < TAPS; ++j) sum += Floats(p.weight).at[channel * TAPS + j] * row_at(token + j);
  WritableFloats(p.result).at[(span.x + token) * p.channels + channel] = apply(FUNCTION, sum);
}

void main() {
  const uint across = divide_up(p.channels, THREADS), sequence = sequence_of_block(WORKGROUP / across, 1, 1);
  channel = WORKGROUP % across * THREADS + THREAD;
  if (channel >= p.channels) return;
  span = Quads(p.sequences).at[sequence].xy;
  slots = WordPairs(p.slots).at[sequence];
  const uint token = WORKGROUP / across - span.x;
  if (token >= KEPT) convolve(token);
  if (token > 0) return;
  for (uint i = 0; i < min(KEPT, span.y); ++i) convolve(i);
  WritableFloats kept = WritableFloats(advance(p.cache, slots.y, 4 * KEPT * p.channels));
  for (uint i = 0; i < KEPT; ++i) kept.at[i * p.channels + channel] = row_at(span.y + i);
}
