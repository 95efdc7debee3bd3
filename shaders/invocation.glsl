// What every shader starts with. Memory is reached by address, so there are no descriptors and no range limit, and only
// in 32-bit words, so no 8-, 16- or 64-bit feature is needed. Workgroups and grids have one dimension.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 128;
layout(constant_id = 1) const uint SUBGROUP = 32;  // the pipeline demands this size, and full subgroups
const uint SUBGROUPS = THREADS / SUBGROUP;

#define LANE gl_SubgroupInvocationID
#define THREAD (gl_SubgroupID * SUBGROUP + LANE)
#define UNROLL [[unroll]]
#define NOBODY 0xFFFFFFFFu
#define INFINITY uintBitsToFloat(0x7F800000u)

// The host cuts a grid that is too large or too slow into several dispatches. This ends each block of push constants.
#define FIRST_WORKGROUP layout(offset = 124) uint first_workgroup
#define WORKGROUP (p.first_workgroup + gl_WorkGroupID.x)

#define Address uvec2
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer WordPairs { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Vectors { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Quads { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer WritableFloats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer WritableWords { uint at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer WritableVectors { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer WritableQuads { uvec4 at[]; };
// For what one thread writes and another touches in the same dispatch.
layout(buffer_reference, buffer_reference_align = 4) coherent buffer CoherentFloats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) coherent buffer CoherentWords { uint at[]; };

bool given(Address address) { return (address.x | address.y) != 0; }

// base + count * bytes, in 64 bits.
Address advance(Address base, uint count, uint bytes) {
  uint high, low, carry;
  umulExtended(count, bytes, high, low);
  low = uaddCarry(base.x, low, carry);
  return Address(low, base.y + high + carry);
}

uint divide_up(uint a, uint b) { return (a + b - 1) / b; }
float sum_of(vec4 v) { return (v.x + v.y) + (v.z + v.w); }
float largest_of(vec4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }

// The nearest f16s. packHalf2x16 may round either way, and AMD's truncates, which would shrink every sum. So Veltkamp's
// splitting first rounds to 11 bits.
uint nearest_halves(vec2 x) {
  precise vec2 spread = x * 8193, rounded = spread - (spread - x);
  return packHalf2x16(rounded);
}

// Elements 4 * index to 4 * index + 3 of a row, with zeros beyond its end. An aligned row has none there to read.
vec4 load_vector(Address row, uint index, uint width, bool aligned) {
  if (aligned) return Vectors(row).at[index];
  vec4 v = vec4(0);
  UNROLL for (uint i = 0; i < 4; ++i) {
    if (4 * index + i < width) v[i] = Floats(row).at[4 * index + i];
  }
  return v;
}
