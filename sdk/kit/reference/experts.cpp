#include "experts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "products.hpp"

namespace engine::kit {
namespace {

// Rows that are no value of the program.
struct SpareRows {
  SpareRows(size_t rows, size_t width) : floats(rows * width), tensor{nullptr, rows, width, floats.data()} {}

  std::vector<float> floats;
  Tensor tensor;
};

// Multiplies by one expert's matrix of the stack in input `index`, and adds its bias, which is three inputs on.
void multiply_by_expert(const Call& call, size_t index, size_t expert, const Tensor& x, const Tensor& output) {
  Tensor matrix = call.inputs[index];
  matrix.rows = output.width;
  const size_t row_bytes =
      matrix.encoding != nullptr ? matrix.encoding->row_bytes(matrix.width) : matrix.width * sizeof(float);
  matrix.data = static_cast<std::byte*>(matrix.data) + expert * matrix.rows * row_bytes;
  const Tensor bias = call.input(index + 3);
  run_linear(x, matrix, bias ? bias.row(expert) : nullptr, output);
}

float gate_unit(const op::MoeFfn& op, float gate, float up) {
  if (op.limit != 0) {
    gate = std::min(gate, op.limit);
    up = std::clamp(up, -op.limit, op.limit);
  }
  return apply(op.function, op.gate_scale * gate) / op.gate_scale * (up + op.up_offset);
}

// `choices` are the places in the ids that name the expert.
void add_expert(const Call& call, const op::MoeFfn& op, size_t expert, const std::vector<size_t>& choices) {
  const size_t top_k = call.inputs[1].width;
  const size_t hidden = call.inputs[5].width;
  const SpareRows x(choices.size(), call.inputs[0].width);
  SpareRows gate(choices.size(), hidden);
  const SpareRows up(choices.size(), hidden);
  const SpareRows down(choices.size(), call.output.width);
  for (size_t i = 0; i < choices.size(); ++i) {
    std::copy_n(call.inputs[0].row(choices[i] / top_k), x.tensor.width, x.tensor.row(i));
  }
  multiply_by_expert(call, 3, expert, x.tensor, gate.tensor);
  multiply_by_expert(call, 4, expert, x.tensor, up.tensor);
  for (size_t i = 0; i < gate.floats.size(); ++i) gate.floats[i] = gate_unit(op, gate.floats[i], up.floats[i]);
  multiply_by_expert(call, 5, expert, gate.tensor, down.tensor);
  for (size_t i = 0; i < choices.size(); ++i) {
    add_scaled(call.output.row(choices[i] / top_k), call.inputs[2].floats()[choices[i]], down.tensor.row(i),
               call.output.width);
  }
}

}  // namespace

void run_moe_route(const Call& call, const op::MoeRoute& op) {
  const Tensor& logits = call.inputs[0];
  const Tensor scales = call.input(1);
  std::vector<int32_t> order(logits.width);
  for (size_t row = 0; row < logits.rows; ++row) {
    const auto logit = [&](int32_t id) {
      return std::isnan(logits.row(row)[id]) ? -std::numeric_limits<float>::infinity() : logits.row(row)[id];
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + op.top_k, order.end(),
                      [&](int32_t a, int32_t b) { return logit(a) > logit(b) || (logit(a) == logit(b) && a < b); });
    const auto share = [&](size_t rank) { return std::exp(logit(order[rank]) - logit(order[0])); };
    float total = 0;
    for (size_t rank = 0; rank < (op.normalise ? op.top_k : order.size()); ++rank) total += share(rank);
    for (size_t rank = 0; rank < op.top_k; ++rank) {
      static_cast<int32_t*>(call.output.data)[row * op.top_k + rank] = order[rank];
      call.second_output.row(row)[rank] = share(rank) / total * (scales ? scales.floats()[order[rank]] : 1);
    }
  }
}

void run_moe_ffn(const Call& call, const op::MoeFfn& op) {
  const Tensor& ids = call.inputs[1];
  std::vector<std::vector<size_t>> choices(call.inputs[3].value->dimensions[0]);
  for (size_t i = 0; i < ids.rows * ids.width; ++i) {
    const int32_t id = ids.integers()[i];
    if (id >= 0 && static_cast<size_t>(id) < choices.size()) choices[id].push_back(i);
  }
  std::fill_n(call.output.floats(), call.output.rows * call.output.width, 0.0F);
  for (size_t expert = 0; expert < choices.size(); ++expert) {
    if (!choices[expert].empty()) add_expert(call, op, expert, choices[expert]);
  }
}

}  // namespace engine::kit
