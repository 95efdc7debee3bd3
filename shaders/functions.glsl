// Activation functions, rotations and Philox. Vulkan promises few digits of sin, cos and tanh, and has no erf.

// In the order of kit::Function.
const uint IDENTITY = 0, SILU = 1, GELU = 2, GELU_TANH = 3, RELU = 4, SIGMOID = 5, TANH = 6, EXP = 7, LOG = 8, SQRT = 9;
const uint SOFTPLUS = 10;

float sigmoid(float x) { return 1 / (1 + exp(min(-x, 87))); }

float safe_tanh(float x) {
  const float square = x * x;
  if (square < 0.01) return x * (1 + square * (-1.0 / 3 + square * (2.0 / 15)));
  return 2 * sigmoid(2 * x) - 1;
}

// The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun: good to 1e-7.
float normal_share(float x) {
  const float t = 1 / (1 + 0.3275911 * 0.70710678 * abs(x));
  const float series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  const float tail = 0.5 * t * series * exp(-0.5 * x * x);
  return x < 0 ? tail : 1 - tail;
}

float apply(uint function, float x) {
  if (function == IDENTITY) return x;
  if (function == SILU) return x * sigmoid(x);
  if (function == GELU) return x * normal_share(x);
  if (function == GELU_TANH) return x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
  if (function == RELU) return x < 0 ? 0 : x;
  if (function == SIGMOID) return sigmoid(x);
  if (function == TANH) return safe_tanh(x);
  if (function == EXP) return exp(x);
  if (function == LOG) return log(x);
  if (function == SQRT) return sqrt(x);
  const float small = exp(-abs(x));  // log has only absolute accuracy near 1
  return max(x, 0) + (small < 0.01 ? small * (1 - small * (0.5 - small / 3)) : log(1 + small));
}

// The cosine and sine of position * frequency. Quarter turns come off in three parts, so that far positions keep their
// digits; the rest is Taylor's series.
vec2 rotation_at(int position, float frequency) {
  precise float angle = float(position) * frequency;
  const float quarters = round(angle * 0.63661977);
  precise float x = ((angle - quarters * 1.5703125) - quarters * 4.837512969970703e-4) - quarters * 7.54978995e-8;
  const float s = x * x;
  vec2 turn = vec2(1 + s * (-1.0 / 2 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320)))),
                   x + x * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880)))));
  if ((int(quarters) & 1) != 0) turn = vec2(-turn.y, turn.x);
  return (int(quarters) & 2) != 0 ? -turn : turn;
}

// An element's part in a rotation: it becomes itself * cosine + partner * direction * sine.
struct Pairing {
  uint pair;
  uint partner;
  float direction;
};

Pairing pairing_of(uint element, uint pairs, bool interleaved) {
  if (interleaved) return Pairing(element / 2, element ^ 1, element % 2 == 0 ? -1.0 : 1.0);
  return element < pairs ? Pairing(element, element + pairs, -1.0) : Pairing(element - pairs, element - pairs, 1.0);
}

// Philox4x32-10.
uvec4 philox(uvec2 key, uvec4 x) {
  UNROLL for (uint i = 0; i < 10; ++i) {
    uvec2 high, low;
    umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), x.xz, high, low);
    x = uvec4(high.y ^ x.y ^ key.x, low.y, high.x ^ x.w ^ key.y, low.x);
    key += uvec2(0x9E3779B9u, 0xBB67AE85u);
  }
  return x;
}
