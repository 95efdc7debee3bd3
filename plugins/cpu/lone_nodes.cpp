#include "lone_nodes.hpp"

#include <algorithm>
#include <engine/kit/reference.hpp>

#include "projection.hpp"

namespace engine::cpu {
namespace {

/// Each call runs the node and returns true, or leaves it to its reference.
class RowOps {
 public:
  RowOps(const kit::Node& node, const Frame& frame)
      : node_(node),
        frame_(frame),
        kernels_(frame.kernels),
        width_(frame.width(node.outputs[0])),
        output_(frame.floats(node.outputs[0])) {}

  bool operator()(const kit::op::Embed& /*op*/) const {
    const PackedMatrix& table = frame_.matrix(node_.input(0));
    const int32_t* ids = frame_.integers(node_.input(1));
    return for_each_row([&](size_t at) {
      const int32_t id = ids[at / width_];
      if (id >= 0 && static_cast<size_t>(id) < table.rows()) return table.decode(id, {0, width_}, output_ + at);
      std::fill_n(output_ + at, width_, 0.0F);
    });
  }

  bool operator()(const kit::op::RmsNorm& op) const {
    const size_t group = op.group_size == 0 ? width_ : op.group_size;
    const RowNorm norm = {false, op.epsilon, input(1), nullptr};
    return for_each_row([&](size_t row) {
      for (size_t at = row; at < row + width_; at += group)
        kernels_.normalise(input(0) + at, group, norm, output_ + at);
    });
  }

  bool operator()(const kit::op::LayerNorm& op) const {
    const RowNorm norm = {true, op.epsilon, input(1), input(2)};
    return for_each_row([&](size_t at) { kernels_.normalise(input(0) + at, width_, norm, output_ + at); });
  }

  bool operator()(const kit::op::Binary& op) const {
    const kit::ValueId second = node_.input(1);
    if (op.operation != kit::Operator::add && op.operation != kit::Operator::multiply) return false;
    if (frame_.width(second) != width_ || frame_.rows(second) != frame_.rows(node_.outputs[0])) return false;
    const auto kernel = op.operation == kit::Operator::add ? kernels_.add : kernels_.multiply;
    return for_each_row([&](size_t at) { kernel(input(0) + at, input(1) + at, width_, output_ + at); });
  }

  bool operator()(const kit::op::Glu& op) const {
    return for_each_row([&](size_t at) {
      std::copy_n(input(0) + at, width_, output_ + at);
      activate(kernels_, op.function, output_ + at, width_);
      kernels_.multiply(output_ + at, input(1) + at, width_, output_ + at);
    });
  }

  bool operator()(const auto& /*op*/) const { return false; }

 private:
  const float* input(size_t index) const { return frame_.floats(node_.input(index)); }

  /// Calls compute(the index of a row's first element).
  bool for_each_row(const auto& compute) const {
    frame_.pool.run(frame_.rows(node_.outputs[0]), row_grain(width_),
                    [&](size_t row, unsigned /*thread*/) { compute(row * width_); });
    return true;
  }

  const kit::Node& node_;
  const Frame& frame_;
  const Kernels& kernels_;
  size_t width_;
  float* output_;
};

kit::Tensor tensor_of(kit::ValueId value, const Frame& frame) {
  if (value == kit::none) return {};
  return {&frame.program.values[value], frame.rows(value), frame.width(value), frame.floats(value)};
}

}  // namespace

void run_lone_node(const kit::Node& node, const Frame& frame, float* slots) {
  if (std::visit(RowOps(node, frame), node.op)) return;
  kit::Call call = {node, frame.step, {}, tensor_of(node.outputs[0], frame)};
  for (const kit::ValueId input : node.inputs) call.inputs.push_back(tensor_of(input, frame));
  if (node.outputs.size() > 1) call.second_output = tensor_of(node.outputs[1], frame);
  call.slots = slots;
  kit::run_reference(call);
}

}  // namespace engine::cpu
