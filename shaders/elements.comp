// The ops with a thread for each element of the result. Bound by memory, but for the plain matmul.
#version 460
#include "invocation.glsl"
#include "functions.glsl"

layout(constant_id = 2) const uint KIND = 0;
const uint MAP = 0, COPY = 1, ROPE = 2, RANDOM = 3, MATMUL = 4, UPLOAD = 5, POOL = 6;

// In the order of kit::Operator.
const uint ADD = 0, SUBTRACT = 1, MULTIPLY = 2, DIVIDE = 3, MAXIMUM = 4;

layout(push_constant) uniform Parameters {
  Address a;
  Address b;
  Address c;
  Address result;
  uvec4 settings;  // each function below names them
  uint count;
  uint width;
  float input_scale;
  float scale;
  FIRST_WORKGROUP;
} p;

float map(uint row, uint column) {
  const uint function = p.settings.x, operation = p.settings.y;
  const uint row_stride = p.settings.z, column_stride = p.settings.w;
  const float a = p.scale * apply(function, p.input_scale * Floats(p.a).at[row * p.width + column]);
  if (!given(p.b)) return a;
  const float b = Floats(p.b).at[row * row_stride + column * column_stride];
  if (operation == ADD) return a + b;
  if (operation == SUBTRACT) return a - b;
  if (operation == MULTIPLY) return a * b;
  if (operation == DIVIDE) return a / b;
  return operation == MAXIMUM ? max(a, b) : min(a, b);
}

// From the rows that `b` lists, if it is given.
void copy(uint row, uint column) {
  const uint source_stride = p.settings.x, result_stride = p.settings.y;
  const uint source_row = given(p.b) ? Words(p.b).at[row] : row;
  WritableWords(p.result).at[row * result_stride + column] = Words(p.a).at[source_row * source_stride + column];
}

float rope(uint row, uint column) {
  const uint head_size = p.settings.x, pairs = p.settings.y;
  const bool interleaved = p.settings.z != 0;
  const uint element = column % head_size, head = row * p.width + column - element;
  const float x = Floats(p.a).at[head + element];
  if (element >= 2 * pairs) return x;
  const Pairing pairing = pairing_of(element, pairs, interleaved);
  const vec2 turn = p.scale * rotation_at(int(Words(p.b).at[row]), Floats(p.c).at[pairing.pair]);
  return x * turn.x + Floats(p.a).at[head + pairing.partner] * pairing.direction * turn.y;
}

float random(uint index) {
  const uvec2 seed = p.settings.xy;
  const uint word = philox(seed, uvec4(index / 4 / 65536, 0, index / 4 % 65536, 0))[index % 4];
  precise float number = float(word >> 16) * 65536 + float(word & 0xFFFF);  // a sum must round to nearest
  precise float scaled = number * 2.3283064365386963e-10 + 1.1641532182693481e-10;
  return scaled;
}

float matmul(uint row, uint column) {
  const uint depth = p.settings.x, batch_rows = p.settings.y, depth_stride = p.settings.z, column_stride = p.settings.w;
  const uint first = row / batch_rows * depth * p.width + column * column_stride;
  float sum = 0;
  for (uint i = 0; i < depth; ++i) sum += Floats(p.a).at[row * depth + i] * Floats(p.b).at[first + i * depth_stride];
  return sum;
}

// `b` holds the sequences, each starting with its first token and its number of tokens.
float pool(uint row, uint column) {
  const uint pooling = p.settings.x, first = 1, last = 2;  // as in kit::Pooling
  const uvec2 span = Quads(p.b).at[row].xy;
  const uint begin = pooling == last ? span.x + span.y - 1 : span.x;
  const uint count = pooling == first || pooling == last ? 1 : span.y;
  float sum = 0;
  for (uint i = 0; i < count; ++i) sum += Floats(p.a).at[(begin + i) * p.width + column];
  return sum / float(count);
}

// Among the fed words, a negative one stands for a token that the previous step sampled.
void upload(uint index) {
  const uint first_fed = p.settings.x, fed_count = p.settings.y;
  uint word = Words(p.a).at[index];
  if (index - first_fed < fed_count && int(word) < 0) word = WordPairs(p.b).at[~word].x;
  WritableWords(p.result).at[index] = word;
}

void main() {
  const uint index = WORKGROUP * THREADS + THREAD, row = index / p.width, column = index % p.width;
  if (index >= p.count) return;
  if (KIND == MAP) WritableFloats(p.result).at[index] = map(row, column);
  if (KIND == COPY) copy(row, column);
  if (KIND == ROPE) WritableFloats(p.result).at[index] = rope(row, column);
  if (KIND == RANDOM) WritableFloats(p.result).at[index] = random(index);
  if (KIND == MATMUL) WritableFloats(p.result).at[index] = matmul(row, column);
  if (KIND == POOL) WritableFloats(p.result).at[index] = pool(row, column);
  if (KIND == UPLOAD) upload(index);
}
