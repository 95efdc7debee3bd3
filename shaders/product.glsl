// What the three matrix products share: their parameters, how a sum becomes an output, and 8-bit activations.
#include "functions.glsl"
#include "weights.glsl"

layout(constant_id = 9) const uint FINISH = 0;
layout(constant_id = 10) const uint FUNCTION = 0;  // this and the next three are the attributes of moe_ffn
layout(constant_id = 11) const float LIMIT = 0;
layout(constant_id = 12) const float GATE_SCALE = 1;
layout(constant_id = 13) const float UP_OFFSET = 0;
layout(constant_id = 14) const bool ALIGNED = true;  // rows of the input are whole groups
layout(constant_id = 15) const float EPSILON = -1;   // of product_vector's RMS norm; negative for none
layout(constant_id = 16) const uint ROW_USES = 0;    // see Routes in plugins/vulkan/operations/products.hpp
layout(constant_id = 17) const uint EXPERTS = 1;

const uint STORE = 0;     // function(product)
const uint ADD = 1;       // product + other
const uint MULTIPLY = 2;  // product * other
const uint GATE = 3;      // function(first product) * second product

// Only product_vector takes more than one matrix.
layout(push_constant) uniform Parameters {
  Address matrices[3];
  Address biases[3];
  Address results[3];
  Address source;
  Address source_factors;  // the norm's weight for product_vector, a scale for each token for product_cooperative
  Address other;
  Address routes;
  uint rows[3];
  uint columns;
  uint tokens;
  FIRST_WORKGROUP;
} p;

float finish(uint kind, float product, float other) {
  if (kind == ADD) return product + other;
  if (kind == MULTIPLY) return ((LIMIT > 0 ? clamp(product, -LIMIT, LIMIT) : product) + UP_OFFSET) * other;
  return apply(FUNCTION, GATE_SCALE * (LIMIT > 0 ? min(product, LIMIT) : product)) / GATE_SCALE;
}

// With experts, a tile's tokens are places in a sorted list, and its matrix begins at this row of the stack.
uint expert_row = 0;

// False for a tile with no tokens.
bool find_expert(uint first_token) {
  if (ROW_USES == 0) return true;
  const uvec2 place = WordPairs(p.routes).at[first_token];
  expert_row = place.y * p.rows[0];
  return place.x != NOBODY;
}

uint result_row_of(uint token) {
  return token >= p.tokens ? NOBODY : ROW_USES == 0 ? token : WordPairs(p.routes).at[token].x;
}

// Where there is none, the first is read, and the result dropped.
uint source_row_of(uint result_row) { return result_row == NOBODY ? 0 : result_row / max(ROW_USES, 1); }

void store_product(uint result_row, uint row, float sum) {
  if (result_row == NOBODY || row >= p.rows[0]) return;
  const uint index = result_row * p.rows[0] + row;
  if (given(p.biases[0])) sum += Floats(p.biases[0]).at[expert_row + row];
  WritableFloats(p.results[0]).at[index] = finish(FINISH, sum, FINISH == STORE ? 0 : WritableFloats(p.other).at[index]);
}

#ifdef INTEGER_DOT
// OpSDot on four packed bytes, declared by its numbers because the glslc of Debian 12 has no name for it.
#extension GL_EXT_spirv_intrinsics : require
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);

int dot_bytes(uvec4 a, uvec4 b) {
  return signed_dot(a.x, b.x, 0) + signed_dot(a.y, b.y, 0) + signed_dot(a.z, b.z, 0) + signed_dot(a.w, b.w, 0);
}

uvec4 half_group(Group g, uint row, uint part) {
  const uint i = 4 * part;
  return uvec4(quants_of(g, row, i), quants_of(g, row, i + 1), quants_of(g, row, i + 2), quants_of(g, row, i + 3));
}

float largest_magnitude(mat4 x) { return largest_of(max(max(abs(x[0]), abs(x[1])), max(abs(x[2]), abs(x[3])))); }

// Sixteen activations as signed bytes, with `largest` at 127.
uvec4 quantise(mat4 x, float largest) {
  const float inverse = largest > 1e-30 ? 1 / largest : 0;
  return uvec4(packSnorm4x8(x[0] * inverse), packSnorm4x8(x[1] * inverse), packSnorm4x8(x[2] * inverse),
               packSnorm4x8(x[3] * inverse));
}

float byte_sum(uvec4 bytes) { return float(dot_bytes(bytes, uvec4(0x01010101u))); }

// A group's product in units of the activations' scale, from the dot products and byte sums of its halves.
float scale_dots(vec4 factors, ivec2 dots, vec2 sums) {
  if (HAS_HALVES && HAS_OFFSET) return dot(factors, vec4(dots, sums));
  if (HAS_HALVES) return dot(factors.xy, SIGNED ? vec2(dots) : vec2(dots) - float(ZERO_POINT) * sums);
  const float product = factors.x * float(dots.x + dots.y);
  if (SIGNED) return product;
  return product + (HAS_OFFSET ? factors.z : -float(ZERO_POINT) * factors.x) * (sums.x + sums.y);
}
#endif
