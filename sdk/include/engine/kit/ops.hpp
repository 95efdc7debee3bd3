// The ops, each as a struct of its attributes at their defaults. A comment gives the inputs in order, with ? after an
// optional one. A row runs along the last dimension. Every op but moe_route has one output, in f32.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace engine::kit {

enum class Function { identity, silu, gelu, gelu_tanh, relu, sigmoid, tanh, exp, log, sqrt, softplus };
enum class Operator { add, subtract, multiply, divide, maximum, minimum };
enum class Reduction { sum, mean, maximum, minimum };
enum class Pooling { mean, first, last };

/// The function in plain f32 arithmetic.
float apply(Function function, float x);

namespace op {

/// table [entries, width] (a constant), ids [N] (I32) -> [N, width]. An id outside the table gives zeros.
struct Embed {};

/// x [tokens, width] -> [wanted, width]
struct SelectRows {};

/// x [.., K], weight [M, K] (a constant), bias? [M] (a constant) -> [.., M]
struct Linear {};

/// a [.., M, K], b [K, N] or with a's leading dimensions -> [.., M, N]. b has no varying axis.
struct Matmul {
  bool transpose_b = false;  ///< b is [.., N, K]
};

/// x, weight? [group] (a constant) -> x / sqrt(mean(x^2) + epsilon) * weight, over each group of a row.
struct RmsNorm {
  float epsilon = 1e-5F;
  uint32_t group_size = 0;  ///< 0 for the whole row
};

/// x, weight? [width], bias? [width] (constants) -> (x - mean) / sqrt(variance + epsilon) * weight + bias, by rows.
struct LayerNorm {
  float epsilon = 1e-5F;
};

/// x -> scale * function(input_scale * x)
struct Unary {
  Function function = Function::identity;
  float input_scale = 1;
  float scale = 1;
};

/// a, b -> a's shape. b has a's shape, or is one row [width], or has a's shape with a last dimension of 1.
struct Binary {
  Operator operation = Operator::add;
};

/// gate, up -> function(gate) * up
struct Glu {
  Function function = Function::silu;
};

/// x [N, heads * head_size], positions [N] (I32), frequencies [pairs] (a constant) -> x's shape.
/// Pair i of each head turns by the f32 product position * frequencies[i] and is multiplied by `scale`. It is elements
/// i and i + pairs, or 2i and 2i + 1 if interleaved. Elements from 2 * pairs on pass through.
struct Rope {
  uint32_t head_size = 0;  ///< 0 for the whole row
  bool interleaved = false;
  float scale = 1;
};

/// query [tokens, heads * key size], key? [tokens, kv_heads * key size], value? [tokens, kv_heads * value size],
/// sinks? [heads] (a constant) -> [tokens, heads * value size].
/// With a cache it appends key and value, or only reads if they are left out. With none it attends within each
/// sequence's tokens of this step. Head h reads KV head h / (heads / kv_heads). A sink is one more score, with no
/// value.
struct Attention {
  uint32_t heads = 1;
  uint32_t kv_heads = 1;
  float scale = 1;
  bool causal = true;
  uint32_t window = 0;  ///< cache index i sees j only if |i - j| < window; 0 for no limit
  float soft_cap = 0;   ///< scaled scores become soft_cap * tanh(score / soft_cap); 0 for none
};

/// x -> the columns of x from `begin` on, as many as the output has.
struct Slice {
  uint32_t begin = 0;
};

/// a, b -> each row of a followed by that of b.
struct Concat {};

/// x -> the same elements in the output's shape, with the same varying axis.
struct Reshape {};

/// x [.., width] -> [.., 1]
struct Reduce {
  Reduction reduction = Reduction::sum;
};

/// x -> its softmax by rows.
struct Softmax {};

/// Nothing -> uniform numbers in (0, 1], in a shape with no varying axis: cuRAND's Philox stream (see random.hpp).
struct Random {
  uint64_t seed = 299792458;
};

/// logits [N, experts], scales? [experts] (a constant) -> ids [N, top_k] (I32), weights [N, top_k].
/// The experts with the largest logits, largest first; of equal ones the lowest id, and NaN counts as minus infinity.
/// A weight is the expert's share of a softmax, times its scale.
struct MoeRoute {
  uint32_t top_k = 1;
  bool normalise = true;  ///< the softmax is over the chosen experts, not over all
};

/// x [N, K], ids [N, top_k] (I32), weights [N, top_k], then constants: gate [experts, H, K], up [experts, H, K],
/// down [experts, M, H], gate_bias? [experts, H], up_bias? [experts, H], down_bias? [experts, M] -> [N, M].
/// The weighted sum over a row's experts of down(function(gate_scale * g) / gate_scale * (u + up_offset)), where g and
/// u are the products with gate and up. A row's ids differ; one that names no expert adds nothing.
struct MoeFfn {
  Function function = Function::silu;
  float limit = 0;  ///< first, g is cut to at most limit and u to within it of zero; 0 for no limit
  float gate_scale = 1;
  float up_offset = 0;
};

/// x [tokens, C], weight [C, taps] (a constant), bias? [C] (a constant) -> x's shape.
/// function(bias[c] + the sum over j of weight[c, j] * x[t - (taps - 1) + j, c]). Its slot cache, of one head with
/// taps - 1 rows of C, holds the rows of x before a sequence's first.
struct CausalConv {
  Function function = Function::identity;
};

/// x [tokens, 2 * key_heads * key_size + heads * value size] (queries, keys, values), gates [tokens, 2 * heads] (all b,
/// then all a), rates [heads], biases [heads] (constants) -> [tokens, heads * value size].
/// A head's state S, key_size rows of value size, is in a slot cache. For each token, with k and q divided by
/// sqrt(their sum of squares + epsilon):
///   S *= exp(rate * softplus(a + bias));  S += k (sigmoid(b) * (v - S'k))';  output = scale * S'q
struct GatedDelta {
  uint32_t heads = 1;
  uint32_t key_heads = 1;
  uint32_t key_size = 1;
  bool tiled = false;  ///< head h reads key head h % key_heads, not h / (heads / key_heads)
  float scale = 1;
  float epsilon = 1e-6F;
};

/// x [tokens, width] -> [sequences, width], over each sequence's tokens of this step.
struct Pool {
  Pooling pooling = Pooling::mean;
};

/// An op, attribute or flag of a later version. No backend of this kit is asked to run one.
struct Unknown {
  std::string name;
  std::string why;
};

}  // namespace op

using Op =
    std::variant<op::Unknown, op::Embed, op::SelectRows, op::Linear, op::Matmul, op::RmsNorm, op::LayerNorm, op::Unary,
                 op::Binary, op::Glu, op::Rope, op::Attention, op::Slice, op::Concat, op::Reshape, op::Reduce,
                 op::Softmax, op::Random, op::MoeRoute, op::MoeFfn, op::CausalConv, op::GatedDelta, op::Pool>;

/// The name in the ABI, such as "rms_norm".
std::string name_of(const Op& op);

}  // namespace engine::kit
