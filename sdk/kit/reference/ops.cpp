#include <algorithm>
#include <cmath>
#include <engine/kit/random.hpp>
#include <engine/kit/reference.hpp>
#include <numeric>

#include "../require.hpp"
#include "attention.hpp"
#include "experts.hpp"
#include "products.hpp"
#include "recurrence.hpp"

namespace engine::kit {
namespace {

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

float combine(Operator operation, float a, float b) {
  switch (operation) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::maximum:
      return std::max(a, b);
    case Operator::minimum:
      return std::min(a, b);
  }
  return a;
}

// Adds by halves, so that the error grows only with the logarithm of the length.
float sum_of(const float* x, size_t length) {
  if (length <= 16) return std::accumulate(x, x + length, 0.0F);
  return sum_of(x, length / 2) + sum_of(x + length / 2, length - length / 2);
}

class Reference {
 public:
  explicit Reference(const Call& call) : call_(call), x_(call.input(0)), out_(call.output) {}

  void operator()(const op::Unknown& op) const { throw Error(ENGINE_REASON_UNSUPPORTED, op.why); }
  void operator()(const op::Linear& /*op*/) const { run_linear(x_, call_.inputs[1], call_.input(2).floats(), out_); }
  void operator()(const op::Matmul& op) const { run_matmul(call_, op); }
  void operator()(const op::Attention& /*op*/) const { run_attention(call_, nullptr); }
  void operator()(const op::MoeRoute& op) const { run_moe_route(call_, op); }
  void operator()(const op::MoeFfn& op) const { run_moe_ffn(call_, op); }
  void operator()(const op::CausalConv& op) const { run_causal_conv(call_, op); }
  void operator()(const op::GatedDelta& op) const { run_gated_delta(call_, op); }
  void operator()(const op::Reshape& /*op*/) const { std::copy_n(x_.floats(), elements(), out_.floats()); }
  void operator()(const op::Random& op) const { fill_uniform(op.seed, {out_.floats(), elements()}); }

  void operator()(const op::Embed& /*op*/) const {
    for (size_t row = 0; row < out_.rows; ++row) {
      const int32_t id = call_.inputs[1].integers()[row];
      if (id >= 0 && static_cast<size_t>(id) < x_.rows) {
        x_.decode(id, 1, out_.row(row));
      } else {
        std::fill_n(out_.row(row), out_.width, 0.0F);
      }
    }
  }

  void operator()(const op::SelectRows& /*op*/) const {
    for (size_t row = 0; row < out_.rows; ++row) std::copy_n(x_.row(call_.step.wanted[row]), x_.width, out_.row(row));
  }

  void operator()(const op::RmsNorm& op) const {
    const size_t group = op.group_size == 0 ? x_.width : op.group_size;
    for (size_t first = 0; first < elements(); first += group) {
      normalise(x_.floats() + first, group, op.epsilon, out_.floats() + first);
    }
  }

  void operator()(const op::LayerNorm& op) const {
    for (size_t row = 0; row < x_.rows; ++row) {
      const float mean = sum_of(x_.row(row), x_.width) / static_cast<float>(x_.width);
      for (size_t i = 0; i < x_.width; ++i) out_.row(row)[i] = x_.row(row)[i] - mean;
      normalise(out_.row(row), x_.width, op.epsilon, out_.row(row));
    }
  }

  void operator()(const op::Unary& op) const {
    for (size_t i = 0; i < elements(); ++i) {
      out_.floats()[i] = op.scale * apply(op.function, op.input_scale * x_.floats()[i]);
    }
  }

  void operator()(const op::Binary& op) const {
    const Tensor& b = call_.inputs[1];
    for (size_t row = 0; row < x_.rows; ++row) {
      const float* other = b.row(b.rows == 1 ? 0 : row);
      for (size_t i = 0; i < x_.width; ++i) {
        out_.row(row)[i] = combine(op.operation, x_.row(row)[i], other[b.width == 1 ? 0 : i]);
      }
    }
  }

  void operator()(const op::Glu& op) const {
    const float* up = call_.inputs[1].floats();
    for (size_t i = 0; i < elements(); ++i) out_.floats()[i] = apply(op.function, x_.floats()[i]) * up[i];
  }

  void operator()(const op::Rope& op) const {
    const Tensor& frequencies = call_.inputs[2];
    const size_t pairs = frequencies.width;
    const size_t head_size = op.head_size == 0 ? x_.width : op.head_size;
    std::copy_n(x_.floats(), elements(), out_.floats());
    for (size_t row = 0; row < x_.rows; ++row) {
      for (size_t pair = 0; pair < pairs; ++pair) {
        const float angle = static_cast<float>(call_.inputs[1].integers()[row]) * frequencies.floats()[pair];
        const float cosine = std::cos(angle) * op.scale;
        const float sine = std::sin(angle) * op.scale;
        for (size_t head = 0; head < x_.width; head += head_size) {
          const size_t first = head + (op.interleaved ? 2 * pair : pair);
          const size_t second = first + (op.interleaved ? 1 : pairs);
          out_.row(row)[first] = x_.row(row)[first] * cosine - x_.row(row)[second] * sine;
          out_.row(row)[second] = x_.row(row)[first] * sine + x_.row(row)[second] * cosine;
        }
      }
    }
  }

  void operator()(const op::Slice& op) const {
    for (size_t row = 0; row < x_.rows; ++row) std::copy_n(x_.row(row) + op.begin, out_.width, out_.row(row));
  }

  void operator()(const op::Concat& /*op*/) const {
    const Tensor& b = call_.inputs[1];
    for (size_t row = 0; row < x_.rows; ++row) {
      std::copy_n(b.row(row), b.width, std::copy_n(x_.row(row), x_.width, out_.row(row)));
    }
  }

  void operator()(const op::Reduce& op) const {
    for (size_t row = 0; row < x_.rows; ++row) {
      const float* x = x_.row(row);
      float& result = *out_.row(row);
      if (op.reduction == Reduction::sum) result = sum_of(x, x_.width);
      if (op.reduction == Reduction::mean) result = sum_of(x, x_.width) / static_cast<float>(x_.width);
      if (op.reduction == Reduction::maximum) result = *std::max_element(x, x + x_.width);
      if (op.reduction == Reduction::minimum) result = *std::min_element(x, x + x_.width);
    }
  }

  void operator()(const op::Softmax& /*op*/) const {
    for (size_t row = 0; row < x_.rows; ++row) {
      float* out = out_.row(row);
      const float largest = *std::max_element(x_.row(row), x_.row(row) + x_.width);
      for (size_t i = 0; i < x_.width; ++i) out[i] = std::exp(x_.row(row)[i] - largest);
      const float total = sum_of(out, x_.width);
      for (size_t i = 0; i < x_.width; ++i) out[i] /= total;
    }
  }

  void operator()(const op::Pool& op) const {
    size_t first = 0;
    for (size_t index = 0; index < out_.rows; ++index) {
      const size_t end = first + call_.step.sequences[index].tokens;
      if (op.pooling == Pooling::mean) {
        std::fill_n(out_.row(index), out_.width, 0.0F);
        const float share = 1 / static_cast<float>(end - first);
        for (size_t row = first; row < end; ++row) add_scaled(out_.row(index), share, x_.row(row), x_.width);
      } else {
        std::copy_n(x_.row(op.pooling == Pooling::first ? first : end - 1), x_.width, out_.row(index));
      }
      first = end;
    }
  }

 private:
  size_t elements() const { return out_.rows * out_.width; }

  // Divides by the root mean square, then applies the node's weight and bias.
  void normalise(const float* x, size_t length, float epsilon, float* out) const {
    const Tensor weight = call_.input(1);
    const Tensor bias = call_.input(2);
    const float factor = 1 / std::sqrt(dot(x, x, length) / static_cast<float>(length) + epsilon);
    for (size_t i = 0; i < length; ++i) {
      out[i] = x[i] * factor * (weight ? weight.floats()[i] : 1) + (bias ? bias.floats()[i] : 0);
    }
  }

  const Call& call_;
  Tensor x_;
  Tensor out_;
};

}  // namespace

float apply(Function function, float x) {
  switch (function) {
    case Function::identity:
      return x;
    case Function::silu:
      return x * sigmoid(x);
    case Function::gelu:
      return 0.5F * x * std::erfc(-x * 0.70710678F);
    case Function::gelu_tanh:  // (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel for negative y
      return x * sigmoid(2 * 0.79788456F * (x + 0.044715F * x * x * x));
    case Function::relu:
      return std::max(x, 0.0F);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::exp:
      return std::exp(x);
    case Function::log:
      return std::log(x);
    case Function::sqrt:
      return std::sqrt(x);
    case Function::softplus:
      return std::max(x, 0.0F) + std::log1p(std::exp(-std::fabs(x)));
  }
  return x;
}

void Tensor::decode(size_t first_row, size_t row_count, float* out) const {
  if (encoding == nullptr) {
    std::copy_n(row(first_row), row_count * width, out);
    return;
  }
  const std::byte* blocks = static_cast<const std::byte*>(data) + first_row * encoding->row_bytes(width);
  encoding->decode(blocks, row_count * width / encoding->block_size, out);
}

void run_reference(const Call& call) {
  require(call.node.cache == none || call.slots != nullptr,
          "run_reference takes no paged cache, and needs the slots of any other");
  if (call.output.rows != 0) std::visit(Reference(call), call.node.op);
}

}  // namespace engine::kit
