#include "core/conformance/error_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace engine::conformance {
namespace {

namespace op = kit::op;

size_t size_of(const kit::Tensor& tensor) { return tensor.rows * tensor.width; }

float mean_of(const float* x, size_t count) { return std::accumulate(x, x + count, 0.0F) / static_cast<float>(count); }

class ErrorModel {
 public:
  ErrorModel(const kit::Call& call, const std::vector<Variances>& inputs)
      : call_(call),
        inputs_(inputs),
        x_(call.input(0)),
        y_(call.output.floats()),
        rounding_(squared(call.node.exact ? f32_error : f16_error)),
        result_(size_of(call.output)) {}

  Variances run() {
    const kit::Op& kind = call_.node.op;
    if (is<op::Linear>() || is<op::Matmul>()) {
      product();
    } else if (is<op::Unary>() || is<op::Binary>() || is<op::Glu>()) {
      elementwise();
    } else if (const auto* rms = std::get_if<op::RmsNorm>(&kind)) {
      norm(rms->group_size == 0 ? x_.width : rms->group_size, rms->epsilon, false);
    } else if (const auto* layer = std::get_if<op::LayerNorm>(&kind)) {
      norm(x_.width, layer->epsilon, true);
    } else if (const auto* rotation = std::get_if<op::Rope>(&kind)) {
      rope(*rotation);
    } else if (const auto* reduction = std::get_if<op::Reduce>(&kind)) {
      reduce(reduction->reduction);
    } else if (is<op::Softmax>()) {
      softmax();
    } else if (is<op::Pool>()) {
      Variances each = inputs_[0];
      for (size_t i = 0; i < each.size(); ++i) each[i] += rounding_ * squared(x_.floats()[i]);
      result_ = evaluate({each});  // tokens may share their errors, so a mean does not shrink them
    } else if (is<op::Embed>()) {
      add_rounding(rounding_);
    } else if (!is<op::Random>()) {
      result_ = evaluate(inputs_);  // the op only moves numbers, and their errors with them
    }
    return std::move(result_);
  }

 private:
  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(call_.node.op);
  }

  // Runs the op on other numbers. An input with none keeps its own.
  std::vector<float> evaluate(const std::vector<std::vector<float>>& replacements) const {
    std::vector<float> output(result_.size());
    kit::Call call = call_;
    call.output.data = output.data();
    for (size_t i = 0; i < replacements.size() && i < call.inputs.size(); ++i) {
      if (replacements[i].empty()) continue;
      call.inputs[i].data = const_cast<float*>(replacements[i].data());
      call.inputs[i].encoding = nullptr;
    }
    kit::run_reference(call);
    return output;
  }

  void add_rounding(float relative_variance) {
    for (size_t i = 0; i < result_.size(); ++i) result_[i] += relative_variance * squared(y_[i]);
  }

  // Each activation may be rounded to 8 bits against the largest of its 256, and both operands to bf16. A zero stays
  // zero. The additions cost an error that grows with the root of their number.
  Variances activation_variances() const {
    constexpr size_t block = 256;
    const float summing = squared(0x1p-23F) * (16 + static_cast<float>(x_.width) / 2);
    const float relative = summing + (call_.node.exact ? 0 : 2 * squared(bf16_error));
    Variances variances = inputs_[0];
    for (size_t row = 0; row < x_.rows; ++row) {
      const float* x = x_.row(row);
      for (size_t first = 0; first < x_.width; first += block) {
        const size_t end = std::min(first + block, x_.width);
        float largest = 0;
        for (size_t i = first; i < end; ++i) largest = std::max(largest, std::fabs(x[i]));
        const float quantising = call_.node.exact ? 0 : squared(largest / 127) / 12;
        for (size_t i = first; i < end; ++i) {
          if (x[i] != 0) variances[row * x_.width + i] += quantising + relative * squared(x[i]);
        }
      }
    }
    return variances;
  }

  std::vector<float> squared_weights() const {
    const kit::Tensor& weight = call_.inputs[1];
    std::vector<float> squares(size_of(weight));
    weight.decode(0, weight.rows, squares.data());
    for (float& square : squares) square *= square;
    if (weight.encoding == nullptr || !weight.encoding->has_offset) return squares;
    // A kernel may apply scale and offset apart, and then a weight near zero errs as much as a usual one.
    for (size_t first = 0; first < squares.size(); first += weight.width) {
      const float usual = mean_of(&squares[first], weight.width);
      for (size_t i = 0; i < weight.width; ++i) squares[first + i] += usual;
    }
    return squares;
  }

  // Independent errors add up through the squares of the weights, which is the same product on other numbers.
  void product() {
    result_ = evaluate({activation_variances(), squared_weights(), std::vector<float>(call_.output.width)});
    add_rounding(rounding_);
  }

  // Moves each input by its deviation, both ways, and sees how far the output goes.
  void elementwise() {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      const Variances& inherited = inputs_[input];
      if (std::all_of(inherited.begin(), inherited.end(), [](float variance) { return variance == 0; })) continue;
      for (const float direction : {-1.0F, 1.0F}) {
        std::vector<std::vector<float>> moved(inputs_.size());
        moved[input].resize(inherited.size());
        for (size_t i = 0; i < inherited.size(); ++i) {
          moved[input][i] = call_.inputs[input].floats()[i] + direction * std::sqrt(inherited[i]);
        }
        const std::vector<float> output = evaluate(moved);
        for (size_t i = 0; i < output.size(); ++i) result_[i] += squared(output[i] - y_[i]) / 2;
      }
    }
    add_rounding(rounding_);
    if (is<op::Binary>()) return;
    // The usual formulas cancel in a function's tails, so that the error there is not relative to the result.
    for (size_t i = 0; i < result_.size(); ++i) {
      const float factor = is<op::Glu>() ? call_.inputs[1].floats()[i] : 1;
      result_[i] += squared(f32_error * factor) * (1 + squared(x_.floats()[i]));
    }
  }

  void norm(size_t group, float epsilon, bool centred) {
    const kit::Tensor weight = call_.input(1);
    const auto count = static_cast<float>(group);
    for (size_t first = 0; first < result_.size(); first += group) {
      const float* x = x_.floats() + first;
      const float mean = centred ? mean_of(x, group) : 0;
      float spread = epsilon;
      for (size_t i = 0; i < group; ++i) spread += squared(x[i] - mean) / count;
      const float shared = mean_of(&inputs_[0][first], group) / count;  // what the mean and the divisor inherit
      for (size_t i = 0; i < group; ++i) {
        const float deviation = squared(x[i] - mean);
        const float centring = centred ? squared(f32_error) * (spread + squared(mean)) : 0;
        const float variance =
            inputs_[0][first + i] + shared * (1 + deviation / spread) + rounding_ * deviation + centring;
        result_[first + i] = variance / spread * (weight ? squared(weight.floats()[i]) : 1);
      }
    }
    add_rounding(rounding_);
  }

  // An angle is only known to its last place, which counts at a far position.
  void rope(const op::Rope& rotation) {
    const kit::Tensor& frequencies = call_.inputs[2];
    const size_t head_size = rotation.head_size == 0 ? x_.width : rotation.head_size;
    result_ = inputs_[0];
    for (size_t head = 0; head < result_.size(); head += head_size) {
      const size_t row = head / x_.width;
      const auto position = static_cast<float>(call_.inputs[1].integers()[row]);
      for (size_t pair = 0; pair < frequencies.width; ++pair) {
        const size_t a = head + (rotation.interleaved ? 2 * pair : pair);
        const size_t b = a + (rotation.interleaved ? 1 : frequencies.width);
        const float turning = rounding_ + squared(0x1p-24F * position * frequencies.floats()[pair]);
        const float inherited = std::max(result_[a], result_[b]) * squared(rotation.scale);
        result_[a] = result_[b] = inherited + turning * (squared(y_[a]) + squared(y_[b]));
      }
    }
  }

  void reduce(kit::Reduction reduction) {
    const bool adds = reduction == kit::Reduction::sum || reduction == kit::Reduction::mean;
    const float divisor = reduction == kit::Reduction::mean ? squared(static_cast<float>(x_.width)) : 1;
    for (size_t i = 0; i < size_of(x_); ++i) {
      result_[i / x_.width] += (inputs_[0][i] + (adds ? rounding_ * squared(x_.floats()[i]) : 0)) / divisor;
    }
  }

  void softmax() {
    for (size_t i = 0; i < result_.size(); ++i) {
      const float exponent = inputs_[0][i] + squared(0x1p-23F * x_.floats()[i]);
      result_[i] = 2 * (exponent + rounding_) * squared(y_[i]) + squared(0x1p-30F);
    }
  }

  const kit::Call& call_;
  const std::vector<Variances>& inputs_;
  kit::Tensor x_;
  const float* y_;
  float rounding_;  // the relative variance of a stored result
  Variances result_;
};

}  // namespace

Variances variances_of(const kit::Call& call, const std::vector<Variances>& inputs) {
  return ErrorModel(call, inputs).run();
}

}  // namespace engine::conformance
