// Norm blocks, and the nodes that no fusion took: each is one or two launches of a general kernel.
#include <functional>

#include "plugins/cuda/operations/router.hpp"

namespace engine::cuda {
namespace {

using Enqueue = std::function<void(const Frame&)>;

class NodeOperation final : public Operation {
 public:
  NodeOperation(Enqueue enqueue, bool library) : enqueue_(std::move(enqueue)), library_(library) {}
  void enqueue(const Frame& frame) const override { enqueue_(frame); }
  bool calls_library(const kit::Counts& /*counts*/) const override { return library_; }

 private:
  Enqueue enqueue_;
  bool library_;
};

Grid element_grid(size_t count) { return {.x = (count + 255) / 256}; }

Enqueue normalize(Setup& setup, const kit::NormBlock& block) {
  return [block, kernel = setup.kernels.need({"rows.cu"}, "normalize")](const Frame& f) {
    const auto width = static_cast<int>(block.group_size);
    f.launch.evenly(kernel, row_grid(f.rows(block.input) * f.width(block.input) / width, width), f.norm_block(block));
  };
}

// Each overload picks the op's kernel and returns what launches it.
class Planner {
 public:
  Planner(Setup& setup, const kit::Node& node)
      : setup_(setup),
        node_(node),
        a_(node.input(0)),
        b_(node.input(1)),
        c_(node.input(2)),
        output_(node.outputs.at(0)) {}

  Enqueue operator()(const kit::op::Embed& /*op*/) const {
    const kernels::Matrix* table = &setup_.matrix(a_);
    const Kernel* kernel = setup_.kernels.need(module_for("decode_weights.cu", table->format), "embed");
    return [kernel, table, ids = b_, output = output_](const Frame& f) {
      f.launch.evenly(kernel, row_grid(f.rows(output), table->columns),
                      kernels::EmbedParameters{*table, f.address(ids), f.address(output)});
    };
  }

  Enqueue operator()(const kit::op::SelectRows& /*op*/) const {
    return [kernel = element_kernel("copy"), input = a_, output = output_](const Frame& f) {
      const size_t count = f.program.values[output].elements(f.counts);
      const auto width = static_cast<int>(f.program.values[output].elements({.wanted = 1}));
      f.launch.evenly(kernel, element_grid(count),
                      kernels::CopyParameters{f.address(input), f.address(output), f.step + f.layout.wanted, count,
                                              width, width, width});
    };
  }

  Enqueue operator()(const kit::op::Slice& op) const { return copy(a_, width(output_), op.begin, 0); }

  Enqueue operator()(const kit::op::Concat& /*op*/) const {
    return [left = copy(a_, width(a_), 0, 0), right = copy(b_, width(b_), 0, width(a_))](const Frame& f) {
      left(f);
      right(f);
    };
  }

  Enqueue operator()(const kit::op::Reshape& /*op*/) const { return (*this)(kit::op::Unary{}); }

  Enqueue operator()(const kit::op::Unary& op) const {
    return map({.function = to_kernel(op.function), .input_scale = op.input_scale, .scale = op.scale});
  }

  Enqueue operator()(const kit::op::Binary& op) const {
    static_assert(static_cast<int>(kit::Operator::minimum) == static_cast<int>(kernels::Operator::minimum));
    return map({.operation = static_cast<kernels::Operator>(op.operation), .input_scale = 1, .scale = 1});
  }

  Enqueue operator()(const kit::op::Glu& op) const {
    return map(
        {.function = to_kernel(op.function), .operation = kernels::Operator::multiply, .input_scale = 1, .scale = 1});
  }

  Enqueue operator()(const kit::op::Rope& op) const {
    return [kernel = element_kernel("rope"), rotation = kit::Rotation{op, b_, c_}, input = a_,
            output = output_](const Frame& f) {
      const int width = f.width(input);
      const size_t count = f.rows(input) * width;
      const int head_size = rotation.op.head_size > 0 ? static_cast<int>(rotation.op.head_size) : width;
      f.launch(
          kernel, element_grid(count),
          kernels::RopeParameters{f.address(input), f.address(output), f.rotation(rotation), count, width, head_size});
    };
  }

  Enqueue operator()(const kit::op::Random& op) const {
    return [kernel = element_kernel("uniform"), seed = op.seed, output = output_](const Frame& f) {
      const size_t count = f.program.values[output].elements(f.counts);
      if (f.gpu.generate_uniform(f.address(output), count, seed, f.launch.stream())) return;
      f.launch(kernel, element_grid(count), kernels::RandomParameters{f.address(output), count, seed});
    };
  }

  Enqueue operator()(const kit::op::RmsNorm& op) const {
    const uint32_t group_size = op.group_size > 0 ? op.group_size : width(a_);
    return normalize(setup_,
                     {.input = a_, .norm = {false, op.epsilon, b_}, .group_size = group_size, .output = output_});
  }

  Enqueue operator()(const kit::op::LayerNorm& op) const {
    const uint32_t group_size = width(a_);
    return normalize(setup_,
                     {.input = a_, .norm = {true, op.epsilon, b_, c_}, .group_size = group_size, .output = output_});
  }

  Enqueue operator()(const kit::op::MoeRoute& op) const {
    return [router = Router(setup_, {op, a_, b_}), ids = output_, weights = node_.outputs.at(1)](const Frame& f) {
      router.enqueue(f, f.address(ids), f.address(weights));
    };
  }

  Enqueue operator()(const kit::op::Pool& op) const {
    static_assert(static_cast<int>(kit::Pooling::last) == static_cast<int>(kernels::Pooling::last));
    return [kernel = setup_.kernels.need({"rows.cu"}, "pool"), op, input = a_, output = output_](const Frame& f) {
      f.launch(kernel, {f.counts.sequences, element_grid(f.width(input)).x},
               kernels::PoolParameters{f.address(input), f.address(output), f.step + f.layout.sequences,
                                       static_cast<kernels::Pooling>(op.pooling), f.width(input)});
    };
  }

  Enqueue operator()(const kit::op::CausalConv& op) const {
    const Kernel* kernel = setup_.kernels.need({"convolution.cu", {define("TAPS", width(b_))}}, "convolve");
    return [kernel, op, node = node_](const Frame& f) {
      const int channels = f.width(node.input(0));
      f.launch.evenly(kernel, {f.counts.tokens * element_grid(channels).x},
                      kernels::ConvolutionParameters{
                          f.address(node.input(0)), f.address(node.input(1)), f.address(node.input(2)),
                          f.address(node.outputs[0]), f.caches.address(node.cache), f.step + f.layout.sequences,
                          f.step + f.layout.token_sequences, to_kernel(op.function), channels});
    };
  }

  Enqueue operator()(const kit::op::GatedDelta& op) const {
    const Kernel* kernel =
        setup_.kernels.need({"gated_delta.cu", {define("KEY_SIZE", static_cast<int>(op.key_size))}}, "gated_delta");
    return [kernel, op, node = node_](const Frame& f) {
      const auto heads = static_cast<int>(op.heads);
      const int value_size = f.width(node.outputs[0]) / heads;
      f.launch.evenly(
          kernel, {size_t{op.heads} * kernels::divide_up(value_size, kernels::delta_block_columns), f.counts.sequences},
          kernels::DeltaParameters{f.address(node.input(0)), f.address(node.input(1)), f.address(node.input(2)),
                                   f.address(node.input(3)), f.address(node.outputs[0]), f.caches.address(node.cache),
                                   f.step + f.layout.sequences, heads, static_cast<int>(op.key_heads), value_size,
                                   op.tiled ? 1 : 0, op.scale, op.epsilon});
    };
  }

  Enqueue operator()(const kit::op::Reduce& op) const {
    static_assert(static_cast<int>(kit::Reduction::minimum) == static_cast<int>(kernels::Reduction::minimum));
    return by_rows("reduce", static_cast<kernels::Reduction>(op.reduction));
  }

  Enqueue operator()(const kit::op::Softmax& /*op*/) const { return by_rows("softmax"); }

  Enqueue operator()(const kit::op::Matmul& op) const {
    return [kernel = setup_.kernels.need({"rows.cu"}, "matmul"), op, a = a_, b = b_, output = output_](const Frame& f) {
      const int depth = f.width(a);
      const int columns = f.width(output);
      const size_t batches = f.rows(b) / (op.transpose_b ? columns : depth);
      const auto rows = static_cast<int>(f.rows(a) / batches);
      const size_t tiles =
          batches * kernels::divide_up(rows, kernels::matmul_tile) * kernels::divide_up(columns, kernels::matmul_tile);
      f.launch(
          kernel, {.x = tiles, .threads = kernels::matmul_tile * kernels::matmul_tile},
          kernels::MatmulParameters{f.address(a), f.address(b), f.address(output), static_cast<size_t>(depth) * columns,
                                    rows, columns, depth, op.transpose_b ? 1 : 0});
    };
  }

  Enqueue operator()(const kit::Op& op) const {
    throw kit::Error(ENGINE_REASON_UNSUPPORTED, "the CUDA backend has no kernel for a lone " + kit::name_of(op));
  }

 private:
  int width(kit::ValueId id) const { return static_cast<int>(setup_.program.values[id].width()); }
  const Kernel* element_kernel(const char* name) const { return setup_.kernels.need({"elements.cu"}, name); }

  Enqueue copy(kit::ValueId input, int columns, size_t from_column, size_t to_column) const {
    return [=, kernel = element_kernel("copy"), output = output_](const Frame& f) {
      const size_t count = f.rows(output) * columns;
      f.launch.evenly(kernel, element_grid(count),
                      kernels::CopyParameters{f.address(input) + from_column * sizeof(float),
                                              f.address(output) + to_column * sizeof(float), 0, count, columns,
                                              f.width(input), f.width(output)});
    };
  }

  Enqueue map(const kernels::ElementParameters& settings) const {
    return [settings, kernel = element_kernel("map"), a = a_, b = b_, output = output_](const Frame& f) {
      kernels::ElementParameters p = settings;
      p.a = f.address(a);
      p.b = f.address(b);
      p.output = f.address(output);
      p.width = f.width(a);
      p.count = f.rows(a) * p.width;
      if (b != kit::none) {
        p.b_row_stride = f.rows(b) == f.rows(a) ? f.width(b) : 0;
        p.b_column_stride = f.width(b) == p.width ? 1 : 0;
      }
      f.launch.evenly(kernel, element_grid(p.count), p);
    };
  }

  Enqueue by_rows(const char* name, kernels::Reduction reduction = {}) const {
    return [=, kernel = setup_.kernels.need({"rows.cu"}, name), input = a_, output = output_](const Frame& f) {
      f.launch(kernel, row_grid(f.rows(input), f.width(input)),
               kernels::RowParameters{f.rows(input, {}), f.address(output), reduction});
    };
  }

  Setup& setup_;
  const kit::Node& node_;
  kit::ValueId a_, b_, c_, output_;
};

}  // namespace

void add_operations(Setup& setup, const kit::NormBlock& block, Operations& operations) {
  operations.push_back(std::make_unique<NodeOperation>(normalize(setup, block), false));
}

void add_operations(Setup& setup, const kit::Node& node, Operations& operations) {
  operations.push_back(std::make_unique<NodeOperation>(std::visit(Planner(setup, node), node.op),
                                                       std::holds_alternative<kit::op::Random>(node.op)));
}

}  // namespace engine::cuda
