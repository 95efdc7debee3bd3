#include "core/conformance/oracle.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "core/base/format.hpp"

namespace engine::conformance {
namespace {

// Errors are sums of many small ones, so among millions none strays this many deviations by chance.
constexpr double most_for_an_element = 8;
// Even if all of a row's errors came from one rounding, they would be under sqrt(3) deviations. This finds a small
// fault that touches many elements, such as a wrong scale.
constexpr double most_on_average = 2;
constexpr size_t fewest_for_an_average = 64;

}  // namespace

std::optional<std::string> Expected::fault_in(const std::vector<float>& actual) const {
  size_t worst = 0;
  double worst_square = 0;
  double sum_of_squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (actual[i] == values[i]) continue;
    const double error = double{actual[i]} - values[i];
    const double square = std::isnan(error) ? std::numeric_limits<double>::infinity() : error * error / variances[i];
    sum_of_squares += square;
    if (square <= worst_square) continue;
    worst_square = square;
    worst = i;
  }
  const double average = values.size() < fewest_for_an_average ? 0 : std::sqrt(sum_of_squares / values.size());
  if (std::sqrt(worst_square) <= most_for_an_element && average <= most_on_average) return std::nullopt;
  std::string fault = format("row {}, column {} is {} and should be {} +- {:.3g}", worst / width, worst % width,
                             actual[worst], values[worst], most_for_an_element * std::sqrt(variances[worst]));
  if (average > most_on_average && std::isfinite(average)) {
    fault += format("; the mean error is {:.3g} times the allowed", average / most_on_average);
  }
  return fault;
}

void make_comparable(const kit::Value& value, std::vector<float>& output) {
  if (value.type != kit::Type::i32) return;
  for (float& element : output) element = static_cast<float>(std::bit_cast<int32_t>(element));
}

Oracle::Oracle(const kit::Model& model, const kit::Limits& limits, kit::Weights& weights)
    : model_(model), attention_(model, limits.page_size), recurrence_(model), executor_(load(model, limits, weights)) {}

void Oracle::reserve_state(const kit::StateSize& size) {
  executor_->reserve_state(size);
  recurrence_.reserve(size.slots);
}

bool Oracle::run(const kit::Call& call) {
  std::vector<Variances> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const kit::Tensor& input = call.inputs[i];
    Variances& known = inputs.emplace_back(input ? variances_[call.node.inputs[i]] : Variances());
    if (input.encoding == nullptr) known.resize(input.rows * input.width);
  }
  Variances& output = variances_[call.node.outputs[0]];
  if (std::holds_alternative<kit::op::Attention>(call.node.op)) {
    output = attention_.variances_of(call, inputs);
    return false;
  }
  kit::run_reference(call);
  if (call.slots != nullptr) {
    output = recurrence_.variances_of(call, inputs);
  } else if (std::holds_alternative<kit::op::MoeRoute>(call.node.op)) {
    std::tie(output, variances_[call.node.outputs[1]]) = routing_variances(call, inputs);
  } else if (std::holds_alternative<kit::op::MoeFfn>(call.node.op)) {
    output = expert_variances(call, inputs);
  } else {
    output = variances_of(call, inputs);
  }
  return true;
}

std::vector<Expected> Oracle::answer(const kit::Step& step) {
  const kit::Program& program = model_.programs[step.program];
  variances_.assign(program.values.size(), {});
  for (const kit::Copy& copy : step.copies) {
    attention_.copy(copy);
    recurrence_.copy(copy);
  }
  executor_->submit(step);
  std::vector<Expected> outputs(program.outputs.size());
  std::vector<kit::Span<std::byte>> buffers;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const kit::Value& value = program.values[program.outputs[i]];
    outputs[i] = {std::vector<float>(value.elements(step.counts())), variances_[program.outputs[i]], value.width()};
    buffers.emplace_back(reinterpret_cast<std::byte*>(outputs[i].values.data()), value.bytes(step.counts()));
  }
  executor_->wait(buffers);
  for (size_t i = 0; i < outputs.size(); ++i) make_comparable(program.values[program.outputs[i]], outputs[i].values);
  return outputs;
}

}  // namespace engine::conformance
