// An expert's errors are those of its three linears. A wrong choice of experts is no small error, so a row whose choice
// hangs on the errors of its logits is only held to be finite and of a likely size.
#include <algorithm>
#include <cmath>
#include <functional>

#include "core/conformance/error_model.hpp"

namespace engine::conformance {
namespace {

constexpr float safe_gap = 6;            // in deviations of the difference between two logits
constexpr float anything = 100;          // a variance that lets any likely number pass
constexpr float steepest_slope = 1.13F;  // of silu, gelu and relu

struct Noisy {
  std::vector<float> values;
  Variances variances;
};

// Through one expert's matrix of the stack in input `index`, and its bias.
Noisy multiply(const kit::Call& call, size_t index, size_t expert, Noisy x) {
  kit::Tensor matrix = call.inputs[index];
  matrix.rows = matrix.value->dimensions[1];
  matrix.data = static_cast<std::byte*>(matrix.data) + expert * matrix.rows * matrix.encoding->row_bytes(matrix.width);
  kit::Tensor bias = call.input(index + 3);
  if (bias) bias.data = bias.row(expert);
  const size_t rows = x.values.size() / matrix.width;
  Noisy y = {std::vector<float>(rows * matrix.rows), {}};
  const kit::Node node = {.op = kit::op::Linear{}, .exact = call.node.exact};
  const kit::Call linear = {node,
                            call.step,
                            {{matrix.value, rows, matrix.width, x.values.data()}, matrix, bias},
                            {matrix.value, rows, matrix.rows, y.values.data()}};
  kit::run_reference(linear);
  y.variances = variances_of(linear, {x.variances, {}, {}});
  return y;
}

Noisy through_expert(const kit::Call& call, size_t expert, const Noisy& x, float rounding) {
  const auto& op = std::get<kit::op::MoeFfn>(call.node.op);
  const float limit = op.limit == 0 ? INFINITY : op.limit;
  Noisy hidden = multiply(call, 3, expert, x);
  const Noisy up = multiply(call, 4, expert, x);
  for (size_t i = 0; i < hidden.values.size(); ++i) {
    const float gate = kit::apply(op.function, op.gate_scale * std::min(hidden.values[i], limit)) / op.gate_scale;
    const float factor = std::clamp(up.values[i], -limit, limit) + op.up_offset;
    hidden.values[i] = gate * factor;
    hidden.variances[i] = squared(steepest_slope * factor) * (hidden.variances[i] + squared(f32_error)) +
                          squared(gate) * up.variances[i] + rounding * squared(hidden.values[i]);
  }
  return multiply(call, 5, expert, std::move(hidden));
}

}  // namespace

std::pair<Variances, Variances> routing_variances(const kit::Call& call, const std::vector<Variances>& inputs) {
  const kit::Tensor& logits = call.inputs[0];
  const size_t top_k = call.output.width;
  Variances ids(logits.rows * top_k);
  Variances weights(ids.size());
  for (size_t row = 0; row < logits.rows; ++row) {
    const float worst =
        *std::max_element(&inputs[0][row * logits.width], &inputs[0][row * logits.width] + logits.width);
    bool close = false;
    if (worst != 0 && top_k < logits.width) {
      std::vector<float> sorted(logits.row(row), logits.row(row) + logits.width);
      std::sort(sorted.begin(), sorted.end(), std::greater<>());
      close = sorted[top_k - 1] - sorted[top_k] < safe_gap * std::sqrt(2 * worst);
    }
    const float relative = 2 * worst + squared(call.node.exact ? 4 * f32_error : f16_error);
    for (size_t i = row * top_k; i < (row + 1) * top_k; ++i) {
      ids[i] = close ? squared(static_cast<float>(logits.width)) : 0;
      weights[i] = close ? anything : relative * squared(call.second_output.floats()[i]) + squared(0x1p-26F);
    }
  }
  return {ids, weights};
}

Variances expert_variances(const kit::Call& call, const std::vector<Variances>& inputs) {
  const kit::Tensor& x = call.inputs[0];
  const kit::Tensor& ids = call.inputs[1];
  const size_t width = call.output.width;
  const float rounding = squared(call.node.exact ? f32_error : f16_error);
  Variances result(x.rows * width);
  for (int32_t expert = 0; expert < call.inputs[3].value->dimensions[0]; ++expert) {
    std::vector<size_t> choices;
    Noisy gathered;
    for (size_t i = 0; i < ids.rows * ids.width; ++i) {
      if (ids.integers()[i] != expert) continue;
      choices.push_back(i);
      const size_t first = i / ids.width * x.width;
      gathered.values.insert(gathered.values.end(), x.floats() + first, x.floats() + first + x.width);
      gathered.variances.insert(gathered.variances.end(), &inputs[0][first], &inputs[0][first] + x.width);
    }
    if (choices.empty()) continue;
    const Noisy y = through_expert(call, expert, gathered, rounding);
    for (size_t at = 0; at < y.values.size(); ++at) {
      const size_t choice = choices[at / width];
      const float weight = squared(call.inputs[2].floats()[choice]);
      // Each partial sum may be rounded.
      const float variance =
          weight * y.variances[at] + (inputs[2][choice] + ids.width * rounding * weight) * squared(y.values[at]);
      result[choice / ids.width * width + at % width] += inputs[1][choice] != 0 ? anything : variance;
    }
  }
  return result;
}

}  // namespace engine::conformance
