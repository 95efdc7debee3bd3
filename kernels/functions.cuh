// The arithmetic that several kernel families share: activation functions, norms, rotations and Philox.
#pragma once

#include "primitives.cuh"

__device__ __noinline__ float apply_rare(Function function, float x) {
  switch (function) {
    case Function::gelu:
      return 0.5f * x * (1 + erff(x * 0.70710678f));
    case Function::gelu_tanh:
      return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    case Function::relu:
      return x < 0 ? 0 : x;
    case Function::sigmoid:
      return 1 / (1 + expf(-x));
    case Function::tanh:
      return tanhf(x);
    case Function::exp:
      return expf(x);
    case Function::log:
      return logf(x);
    case Function::sqrt:
      return sqrtf(x);
    default:
      return x > 20 ? x : log1pf(expf(x));
  }
}

INLINE float apply(Function function, float x) {
  if (function == Function::silu) return __fdividef(x, 1 + expf(-x));
  return function == Function::identity ? x : apply_rare(function, x);
}

INLINE float apply(const Gating& gating, float gate, float up) {
  if (gating.limit > 0) {
    gate = gate > gating.limit ? gating.limit : gate;
    up = fabsf(up) > gating.limit ? copysignf(gating.limit, up) : up;
  }
  return __fdividef(apply(gating.function, gating.gate_scale * gate), gating.gate_scale) * (up + gating.up_offset);
}

INLINE bool names_expert(const Choices& choices, int id) { return id >= 0 && id < choices.experts; }

// A row goes through its norm as (x - mean) * factor * weight + bias.
struct RowStatistics {
  float mean = 0;
  float factor = 1;
};

// By the whole block.
INLINE RowStatistics measure_row(const float* row, int width, const Norm& norm) {
  RowStatistics statistics;
  if (norm.kind == NormKind::none) return statistics;
  if (norm.kind == NormKind::centred) {
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) sum += row[i];
    statistics.mean = block_reduce(sum, Sum{}) / width;
  }
  float squares = 0;
  for (int column = threadIdx.x * 8; column < width; column += blockDim.x * 8) {
    const Octet x = load_octet(row, column, width);
    UNROLL for (int i = 0; i < 8; ++i) {
      const float distance = column + i < width ? x.at[i] - statistics.mean : 0;
      squares += distance * distance;
    }
  }
  statistics.factor = rsqrtf(block_reduce(squares, Sum{}) / width + norm.epsilon);
  return statistics;
}

INLINE Octet normalize_octet(Octet x, int column, const Rows& rows, const RowStatistics& statistics) {
  if (rows.norm.kind == NormKind::none) return x;
  if (rows.norm.kind == NormKind::centred) {
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] = column + i < rows.width ? x.at[i] - statistics.mean : 0;
  }
  UNROLL for (int i = 0; i < 8; ++i) x.at[i] *= statistics.factor;
  if (rows.norm.weight) {
    const Octet weight = load_octet(rows.norm.weight, column, rows.width);
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] *= weight.at[i];
  }
  if (rows.norm.kind == NormKind::centred && rows.norm.bias) {
    const Octet bias = load_octet(rows.norm.bias, column, rows.width);
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] += bias.at[i];
  }
  return x;
}

INLINE Octet load_norm_weight(const Norm& norm, int column, int width) {
  return norm.weight ? load_octet(norm.weight, column, width) : Octet{{1, 1, 1, 1, 1, 1, 1, 1}};
}

INLINE void prefetch_weight(const Rows& rows) {
  if (rows.norm.weight && threadIdx.x * 8 < rows.width) prefetch(rows.norm.weight + threadIdx.x * 8);
}

// By the whole block.
INLINE void normalize_row(const NormParameters& p, int row) {
  const int width = p.input.width;
  const u64 first = u64(row) * width;
  const RowStatistics statistics = measure_row(p.input.data + first, width, p.input.norm);
  for (int column = threadIdx.x * 8; column < width; column += blockDim.x * 8) {
    const Octet gate = p.gate ? load_octet(p.gate + first, column, width) : Octet{};
    const Octet residual = p.residual ? load_octet(p.residual + first, column, width) : Octet{};
    Octet x = normalize_octet(load_octet(p.input.data + first, column, width), column, p.input, statistics);
    UNROLL for (int i = 0; i < 8; ++i) {
      x.at[i] = p.scale * (residual.at[i] + (p.gate ? apply(p.function, gate.at[i]) : 1) * x.at[i]);
    }
    store_octet(p.output + first, column, width, x);
  }
}

INLINE float dot(const Octet& a, const Octet& b) {
  float sum = 0;
  UNROLL for (int i = 0; i < 8; ++i) sum += a.at[i] * b.at[i];
  return sum;
}

INLINE float largest_magnitude(const Octet& x) {
  float largest = 0;
  UNROLL for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(x.at[i]));
  return largest;
}

// Activations outgrow f16 in some models, so they are divided by this power of two, which leaves them below 2^11.
INLINE float f16_scale(float largest) {
  const int exponent = min(max(__float_as_int(largest) >> 23, 32), 254);
  return __int_as_float((exponent - 10) << 23);
}

// Whether a row can do without: f16's subnormals then err by at most 2^-19 of its largest element.
INLINE bool fits_f16(float largest) { return largest >= 0x1p-6f && largest < 0x1p11f; }

INLINE float inverse_power_of_two(float power) { return __int_as_float((254 << 23) - __float_as_int(power)); }

// The scaled cosine and sine of a pair. Whole turns are removed in f64, since angles reach the context length.
INLINE float2 rotation_of(const Rotation& rotation, int token, int pair) {
  const float angle = __fmul_rn(rotation.positions[token], rotation.frequencies[pair]);
  const double turns = angle * 0.15915494309189535;
  float sine, cosine;
  sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
  return {cosine * rotation.scale, sine * rotation.scale};
}

// An element's part in a rotation: it becomes itself * cosine + partner * sign * sine.
struct Pairing {
  int pair;
  int partner;
  float sign;
};

INLINE Pairing pairing_of(const Rotation& rotation, int element) {
  if (rotation.interleaved) return {element / 2, element ^ 1, element % 2 == 0 ? -1.f : 1.f};
  if (element < rotation.pairs) return {element, element + rotation.pairs, -1.f};
  return {element - rotation.pairs, element - rotation.pairs, 1.f};
}

// Philox4x32-10.
INLINE uint4 philox(u64 key, u64 counter_low, u64 counter_high) {
  uint4 x = {u32(counter_low), u32(counter_low >> 32), u32(counter_high), u32(counter_high >> 32)};
  u32 key0 = u32(key), key1 = u32(key >> 32);
  UNROLL for (int round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53u} * x.x, second = u64{0xCD9E8D57u} * x.z;
    x = {u32(second >> 32) ^ x.y ^ key0, u32(second), u32(first >> 32) ^ x.w ^ key1, u32(first)};
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  return x;
}

INLINE u32 word_of(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}
