#include "lone_nodes.hpp"

#include <algorithm>
#include <engine/kit/reference.hpp>

#include "experts.hpp"
#include "product.hpp"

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
    if (op.operation != kit::Operator::add && op.operation != kit::Operator::multiply) return false;
    const kit::ValueId second = node_.input(1);
    const bool same_rows = frame_.rows(second) == frame_.rows(node_.outputs[0]);
    if (frame_.width(second) == width_) {
      const auto kernel = op.operation == kit::Operator::add ? kernels_.add : kernels_.multiply;
      return for_each_row(
          [&](size_t at) { kernel(input(0) + at, input(1) + (same_rows ? at : 0), width_, output_ + at); });
    }
    if (op.operation != kit::Operator::multiply || !same_rows) return false;
    return for_each_row(
        [&](size_t at) { kernels_.identity(input(0) + at, width_, {1, input(1)[at / width_]}, output_ + at); });
  }

  bool operator()(const kit::op::Unary& op) const {
    return for_each_row([&](size_t at) {
      activate(kernels_, op.function, input(0) + at, width_, output_ + at, {op.input_scale, op.scale});
    });
  }

  bool operator()(const kit::op::Slice& op) const {
    const size_t stride = frame_.width(node_.input(0));
    return for_each_row(
        [&](size_t at) { std::copy_n(input(0) + at / width_ * stride + op.begin, width_, output_ + at); });
  }

  bool operator()(const kit::op::MoeRoute& op) const {
    route({op, node_.input(0), node_.input(1)}, frame_, reinterpret_cast<int32_t*>(output_),
          frame_.floats(node_.outputs[1]));
    return true;
  }

  bool operator()(const kit::op::Pool& op) const {
    const float* x = input(0);
    float* out = output_;
    for (const kit::Sequence& sequence : frame_.step.sequences) {
      if (op.pooling == kit::Pooling::mean) {
        const float share = 1 / static_cast<float>(sequence.tokens);
        std::fill_n(out, width_, 0.0F);
        for (size_t token = 0; token < sequence.tokens; ++token)
          kernels_.add_scaled(x + token * width_, share, width_, out);
      } else {
        std::copy_n(x + (op.pooling == kit::Pooling::last ? sequence.tokens - 1 : 0) * width_, width_, out);
      }
      x += sequence.tokens * width_;
      out += width_;
    }
    return true;
  }

  bool operator()(const kit::op::Glu& op) const {
    return for_each_row([&](size_t at) {
      activate(kernels_, op.function, input(0) + at, width_, output_ + at);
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

void run_lone_node(const kit::Node& node, const Frame& frame) {
  if (std::visit(RowOps(node, frame), node.op)) return;
  kit::Call call = {node, frame.step, {}, tensor_of(node.outputs[0], frame)};
  for (const kit::ValueId input : node.inputs) call.inputs.push_back(tensor_of(input, frame));
  kit::run_reference(call);
}

void run_norm_block(const kit::NormBlock& block, const Frame& frame, const Workspace& workspace) {
  const Kernels& kernels = frame.kernels;
  const size_t width = frame.width(block.input);
  const RowNorm norm = frame.row_norm(block.norm);
  frame.pool.run(frame.rows(block.input), row_grain(width), [&](size_t row, unsigned thread) {
    const auto row_of = [&](kit::ValueId value) { return frame.floats(value) + row * width; };
    float* out = row_of(block.output);
    for (size_t at = 0; at < width; at += block.group_size) {
      kernels.normalise(row_of(block.input) + at, block.group_size, norm, out + at);
    }
    if (block.gate != kit::none) {
      activate(kernels, block.function, row_of(block.gate), width, workspace.floats_of(thread));
      kernels.multiply(workspace.floats_of(thread), out, width, out);
    }
    if (block.residual != kit::none) kernels.add(row_of(block.residual), out, width, out);
    if (block.scale != 1) kernels.identity(out, width, {1, block.scale}, out);
  });
}

}  // namespace engine::cpu
