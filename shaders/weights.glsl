// Reads a matrix as plugins/vulkan/execution/weight_format.cpp lays it out. A tile is 8 rows, a group is 32 weights of
// one row, and a block is 8 groups. Slot 8 * group + row % 8 is a group's place in each plane of its tile:
//   quads    16 bytes a slot, in as many planes as there are fours in BITS
//   pairs    8 bytes a slot, for two more bits
//   singles  4 bytes a slot, for one more
//   scales   as SCALING says
layout(constant_id = 2) const uint BITS = 4;
layout(constant_id = 3) const uint SCALING = 0;
layout(constant_id = 4) const uint LEVELS_0 = 0;  // 16 signed bytes that 4-bit quants stand for, or zeros
layout(constant_id = 5) const uint LEVELS_1 = 0;
layout(constant_id = 6) const uint LEVELS_2 = 0;
layout(constant_id = 7) const uint LEVELS_3 = 0;
layout(constant_id = 8) const float UNIT = 1;

const uint UNSCALED = 0;        // f32 or f16
const uint BRAIN_FLOAT = 1;     // bf16
const uint SCALED = 2;          // an f16 a group
const uint SHIFTED = 3;         // an f16 scale and offset a group
const uint EXPONENT = 4;        // a byte a group
const uint BLOCK_SHIFTED = 5;   // 16 bytes a block: an f16 scale and offset, and a 6-bit factor of each a group
const uint BLOCK_SCALED = 6;    // 8 bytes a block: an f16, and a 6-bit factor a group
const uint HALVES_SCALED = 7;   // a signed byte for each half group, then a plane with an f16 a block
const uint HALVES_SHIFTED = 8;  // likewise, but a byte is two 4-bit factors, for a block's f16 scale and offset
const uint HALVES_NARROW = 9;   // two 6-bit factors a group, in planes of bytes and nibbles, then an f16 a block
const uint CODEBOOK = 10;       // those planes hold ninth bits and a factor, the pairs points, and the singles signs

const uint TILE = 8;
const bool QUANTISED = SCALING >= SCALED;
const bool INDEXED = LEVELS_0 != 0;
const bool SIGNED = BITS == 8 || INDEXED || SCALING == CODEBOOK;
const bool HAS_OFFSET = SCALING == SHIFTED || SCALING == BLOCK_SHIFTED || SCALING == HALVES_SHIFTED;
const bool HAS_HALVES = SCALING >= HALVES_SCALED && SCALING <= HALVES_NARROW;
const uint QUAD_PLANES = BITS / 4;
const uint ZERO_POINT = !QUANTISED || SIGNED || HAS_OFFSET ? 0 : 1 << (BITS - 1);
const uint SCALE_BYTES = !QUANTISED                                       ? 0  // for 8 slots
                         : SCALING == SHIFTED                             ? 32
                         : SCALING == HALVES_SHIFTED                      ? 20
                         : SCALING == HALVES_SCALED                       ? 18
                         : SCALING >= HALVES_NARROW                       ? 14
                         : SCALING == EXPONENT || SCALING == BLOCK_SCALED ? 8
                                                                          : 16;
const uint CODEBOOK_BYTES = SCALING == CODEBOOK ? 2048 : 0;  // 512 points of four bytes, before the first tile
const uint TABLE_SIZE = INDEXED ? 16 : SCALING == CODEBOOK ? 512 : 1;

shared uint table[TABLE_SIZE];

// A barrier must follow before any weight is used.
void share_table(Address matrix) {
  for (uint i = THREAD; TABLE_SIZE > 1 && i < TABLE_SIZE; i += THREADS) {
    table[i] =
        INDEXED ? uvec4(LEVELS_0, LEVELS_1, LEVELS_2, LEVELS_3)[i / 4] >> 8 * (i % 4) & 255 : Words(matrix).at[i];
  }
}

// As loaded. Nothing is computed until the group is used, so that several loads are in flight at once.
struct Group {
  uvec4 quads[8];
  uvec2 pairs;
  uint singles;
  uvec4 scales;
};

Address tile_address(Address matrix, uint tile, uint groups) {
  const Address first = SCALING == CODEBOOK ? advance(matrix, 1, CODEBOOK_BYTES) : matrix;
  return advance(first, tile, (groups * (TILE * 4 * BITS + SCALE_BYTES) + 15) & ~15u);
}

Group load_group(Address tile, uint groups, uint row, uint group) {
  const uint slots = TILE * groups, slot = TILE * group + row, block = TILE * (group / 8) + row;
  Group g;
  UNROLL for (uint i = 0; i < QUAD_PLANES; ++i) g.quads[i] = Quads(tile).at[i * slots + slot];
  if ((BITS & 2) != 0) g.pairs = WordPairs(tile).at[2 * QUAD_PLANES * slots + slot];
  if ((BITS & 1) != 0) g.singles = Words(tile).at[(BITS - 1) * slots + slot];

  Words words = Words(tile);
  const uint scales = BITS * slots;
  if (SCALING == SCALED || SCALING == HALVES_SCALED || SCALING == HALVES_SHIFTED) {
    g.scales.x = words.at[scales + slot / 2];
  }
  if (SCALING == SHIFTED) g.scales.x = words.at[scales + slot];
  if (SCALING == EXPONENT || SCALING >= HALVES_NARROW) g.scales.x = words.at[scales + slot / 4];
  if (SCALING == BLOCK_SHIFTED) g.scales = Quads(tile).at[scales / 4 + block];
  if (SCALING == BLOCK_SCALED) g.scales.xy = WordPairs(tile).at[scales / 2 + block];
  if (SCALING == HALVES_SCALED) g.scales.y = words.at[scales + slots / 2 + block / 2];
  if (SCALING == HALVES_SHIFTED) g.scales.y = words.at[scales + slots / 2 + block];
  if (SCALING >= HALVES_NARROW) {
    g.scales.z = words.at[scales + slots / 4 + group];
    g.scales.y = words.at[scales + slots / 4 + groups + block / 2];
  }
  return g;
}

// A weight is scale * (quant - ZERO_POINT) + offset. This gives the scales of the group's halves, then their offsets.
vec4 factors_of(Group g, uint row, uint group) {
  const uint shift = 16 * (row % 2), own_half = g.scales.x >> shift, own_byte = g.scales.x >> 8 * (row % 4) & 255;
  if (SCALING == SCALED) return vec4(unpackHalf2x16(own_half).xx, 0, 0);
  if (SCALING == SHIFTED) return unpackHalf2x16(g.scales.x).xxyy;
  if (SCALING == EXPONENT) return vec4(vec2(0.5 * uintBitsToFloat(own_byte << 23)), 0, 0);
  if (SCALING == BLOCK_SHIFTED) {
    const uint low = ((group & 4) == 0 ? g.scales.y : g.scales.z) >> 8 * (group % 4);
    const uint high = g.scales.w >> 4 * (group % 8);
    return (unpackHalf2x16(g.scales.x) * vec2(low & 63, (low >> 6 & 3) | (high & 15) << 2)).xxyy;
  }
  if (SCALING == BLOCK_SCALED) {
    const uint factor = (g.scales.y >> 4 * (group % 8) & 15) | (g.scales.x >> 16 + 2 * (group % 8) & 3) << 4;
    return vec4(unpackHalf2x16(g.scales.x).xx * (float(factor) - 32), 0, 0);
  }
  if (SCALING == HALVES_SHIFTED) {
    return unpackHalf2x16(g.scales.y).xxyy * vec4(uvec4(own_half) >> uvec4(0, 8, 4, 12) & 15);
  }
  if (!QUANTISED) return vec4(1, 1, 0, 0);

  const uint nibble = g.scales.z >> 4 * row & 15;
  const vec2 halves = SCALING == HALVES_SCALED ? vec2(ivec2(own_half) << ivec2(24, 16) >> 24)
                      : SCALING == CODEBOOK    ? vec2(2 * nibble + 1)
                                               : vec2(own_byte & 63, own_byte >> 6 | nibble << 2) - 32;
  return vec4(UNIT * unpackHalf2x16(g.scales.y >> shift).x * halves, 0, 0);
}

// Quants 4 * i to 4 * i + 3, as signed bytes.
uint quants_of(Group g, uint row, uint i) {
  if (BITS == 8) return g.quads[i / 4][i % 4];
  const uint singles = g.singles >> i & 0x01010101u;
  if (SCALING == CODEBOOK) {
    const uint point = (g.pairs[i / 4] >> 8 * (i % 4) & 255) | (g.scales.x >> 8 * (row % 4) + i & 1) << 8;
    return table[point] ^ singles * 0xFE;  // which negates an odd byte
  }
  uint bytes = BITS >= 4 ? g.quads[0][i / 2] >> 4 * (i % 2) & 0x0F0F0F0Fu : 0;
  if ((BITS & 2) != 0) bytes |= (g.pairs[i / 4] >> 2 * (i % 4) & 0x03030303u) << (BITS & 4);
  if ((BITS & 1) != 0) bytes |= singles << BITS - 1;
  if (!INDEXED) return bytes;
  return table[bytes & 15] | table[bytes >> 8 & 15] << 8 | table[bytes >> 16 & 15] << 16 | table[bytes >> 24] << 24;
}

// Weights 4 * i to 4 * i + 3.
vec4 weights_of(Group g, uint row, vec4 factors, uint i) {
  if (BITS == 32) return uintBitsToFloat(g.quads[i]);
  if (BITS == 16) {
    const uvec2 words = i % 2 == 0 ? g.quads[i / 2].xy : g.quads[i / 2].zw;
    if (SCALING == BRAIN_FLOAT) return uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xFFFF0000u);
    return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
  }
  const ivec4 quants = ivec4(quants_of(g, row, i)) << ivec4(24, 16, 8, 0) >> 24;
  return factors[i / 4] * vec4(quants - int(ZERO_POINT)) + factors[2 + i / 4];
}
