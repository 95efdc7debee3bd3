// A convolution is linear, so its variances go through the same op, in slots of their own. The delta rule is not: a few
// shadows run beside it on inputs that are moved by their deviations, and their scatter is its error.
#include <cmath>

#include "core/conformance/error_model.hpp"

namespace engine::conformance {
namespace {

constexpr size_t shadow_count = 6;
constexpr float margin = 3;  // on a variance that comes from so few samples

float rounding_of(const kit::Call& call) { return squared(call.node.exact ? 2 * f32_error : f16_error); }

// An input's own variances, with those of rounding it.
Variances with_rounding(const kit::Call& call, const std::vector<Variances>& inputs, size_t input) {
  Variances variances = inputs[input];
  for (size_t i = 0; i < variances.size(); ++i)
    variances[i] += rounding_of(call) * squared(call.inputs[input].floats()[i]);
  return variances;
}

}  // namespace

RecurrenceErrors::RecurrenceErrors(const kit::Model& model) {
  shadows_.reserve(shadow_count);
  for (size_t i = 0; i < shadow_count; ++i) shadows_.emplace_back(model);
}

void RecurrenceErrors::reserve(uint32_t slots) {
  for (kit::SlotStore& shadow : shadows_) shadow.reserve(slots);
}

void RecurrenceErrors::copy(const kit::Copy& copy) {
  for (kit::SlotStore& shadow : shadows_) shadow.copy(copy);
}

Variances RecurrenceErrors::variances_of(const kit::Call& call, const std::vector<Variances>& inputs) {
  const bool convolves = std::holds_alternative<kit::op::CausalConv>(call.node.op);
  Variances result = convolves ? of_convolution(call, inputs) : of_delta(call, inputs);
  for (size_t i = 0; i < result.size(); ++i) result[i] += rounding_of(call) * squared(call.output.floats()[i]);
  return result;
}

Variances RecurrenceErrors::of_convolution(const kit::Call& call, const std::vector<Variances>& inputs) const {
  Variances given = with_rounding(call, inputs, 0);
  const kit::Tensor& weight = call.inputs[1];
  std::vector<float> squares(weight.floats(), weight.floats() + weight.rows * weight.width);
  for (float& square : squares) square *= square;
  Variances result(given.size());
  const kit::Node node = {.op = kit::op::CausalConv{}};
  kit::Call linear = {node, call.step, {call.inputs[0], weight}, call.output, {}, shadows_[0].slots(call.node.cache)};
  linear.inputs[0].data = given.data();
  linear.inputs[1].data = squares.data();
  linear.output.data = result.data();
  kit::run_reference(linear);
  // Room for the function's slope, and for the cancellation in its tails.
  for (float& variance : result) variance = 1.3F * variance + squared(f32_error);
  return result;
}

Variances RecurrenceErrors::of_delta(const kit::Call& call, const std::vector<Variances>& inputs) {
  const Variances given[] = {with_rounding(call, inputs, 0), with_rounding(call, inputs, 1)};
  Variances result(call.output.rows * call.output.width);
  std::vector<float> output(result.size());
  for (const kit::SlotStore& shadow : shadows_) {
    kit::Call moved = call;
    std::vector<float> numbers[2];
    for (size_t input = 0; input < 2; ++input) {
      numbers[input] = generator_.bells(given[input].size());
      for (size_t i = 0; i < given[input].size(); ++i) {
        numbers[input][i] = call.inputs[input].floats()[i] + numbers[input][i] * std::sqrt(given[input][i]);
      }
      moved.inputs[input].data = numbers[input].data();
    }
    moved.output.data = output.data();
    moved.slots = shadow.slots(call.node.cache);
    kit::run_reference(moved);
    for (size_t i = 0; i < result.size(); ++i)
      result[i] += margin / shadow_count * squared(output[i] - call.output.floats()[i]);
  }
  // An element whose samples all came out small is covered by the mean of its head.
  const size_t value_size = call.output.width / std::get<kit::op::GatedDelta>(call.node.op).heads;
  for (size_t first = 0; first < result.size(); first += value_size) {
    float mean = squared(0x1p-24F);  // f16 has no digits below
    for (size_t i = first; i < first + value_size; ++i) mean += result[i] / static_cast<float>(value_size);
    for (size_t i = first; i < first + value_size; ++i) result[i] += mean;
  }
  return result;
}

}  // namespace engine::conformance
