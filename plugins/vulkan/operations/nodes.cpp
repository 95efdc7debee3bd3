// The nodes that no fusion took, and the moving of a step's data: each is a dispatch or two of a general shader.
#include <algorithm>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

namespace op = kit::op;

// As in elements.comp, which also names each kind's settings.
enum class ElementKind : uint32_t { map, copy, rope, random, matmul, upload, pool };

struct Elements {
  Address a = 0;
  Address b = 0;
  Address c = 0;
  Address result = 0;
  std::array<uint32_t, 4> settings{};
  uint32_t count = 0;
  uint32_t width = 1;
  float input_scale = 1;
  float scale = 1;
};

// As in rows.comp. The first four are those of kit::Reduction.
enum class RowKind : uint32_t { sum, mean, maximum, minimum, rms_norm, layer_norm, softmax };

struct Rows {
  Address source = 0;
  Address weight = 0;
  Address bias = 0;
  Address result = 0;
  Address gate = 0;
  Address residual = 0;
  float scale = 1;
  uint32_t width = 0;
  float epsilon = 0;
};

void for_elements(const Frame& frame, ElementKind kind, const Elements& elements, uint64_t terms = 1) {
  const uint32_t threads = frame.threads(256);
  frame.dispatch({"elements", threads, kind}, elements,
                 {divide_up(elements.count, threads), fetch_work * terms * threads});
}

void for_rows(const Frame& frame, RowKind kind, uint64_t count, const Rows& rows, kit::Function function = {}) {
  const struct {
    RowKind kind;
    kit::Function function;
  } settings{kind, function};
  frame.dispatch({"rows", frame.threads(rows.width / 4), settings}, rows, {count, fetch_work * rows.width});
}

class NodeRecorder {
 public:
  NodeRecorder(const Frame& frame, const kit::Node& node)
      : frame_(frame),
        node_(node),
        a_(node.input(0)),
        b_(node.input(1)),
        c_(node.input(2)),
        output_(node.outputs.at(0)),
        result_(frame.address(output_)),
        width_(frame.width(output_)),
        count_(frame.rows(output_) * width_) {}

  void operator()(const op::Embed& /*op*/) const {
    const Matrix table = frame_.matrix(a_);
    const struct {
      Address table, ids, result;
      uint32_t rows, columns;
    } parameters{table.address, frame_.address(b_), result_, table.rows, table.columns};
    frame_.dispatch({"embed", frame_.threads(divide_up(width_, group_columns)), table.format}, parameters,
                    {frame_.rows(output_), fetch_work * width_});
  }

  void operator()(const op::SelectRows& /*op*/) const {
    const auto width = static_cast<uint32_t>(frame_.program.values[output_].elements({.wanted = 1}));
    for_elements(frame_, ElementKind::copy,
                 {frame_.address(a_), frame_.step + frame_.layout.wanted, 0, result_, {width, width}, count_, width});
  }

  void operator()(const op::Slice& op) const { copy_columns(a_, width_, op.begin, 0); }

  void operator()(const op::Concat& /*op*/) const {
    copy_columns(a_, frame_.width(a_), 0, 0);
    copy_columns(b_, frame_.width(b_), 0, frame_.width(a_));
  }

  void operator()(const op::Reshape& /*op*/) const {
    record_copy(frame_, frame_.address(a_), result_, uint64_t{4} * count_);
  }

  void operator()(const op::Unary& op) const { map(op.function, {}, op.input_scale, op.scale); }
  void operator()(const op::Binary& op) const { map(kit::Function::identity, op.operation); }
  void operator()(const op::Glu& op) const { map(op.function, kit::Operator::multiply); }

  void operator()(const op::Rope& op) const {
    run(ElementKind::rope,
        {.settings = {op.head_size > 0 ? op.head_size : width_, frame_.width(c_), op.interleaved}, .scale = op.scale});
  }

  void operator()(const op::Random& op) const {
    run(ElementKind::random, {.settings = {static_cast<uint32_t>(op.seed), static_cast<uint32_t>(op.seed >> 32)}});
  }

  void operator()(const op::Matmul& op) const {
    const uint32_t depth = frame_.width(a_);
    const uint32_t batch_rows = frame_.rows(a_) / (frame_.rows(b_) / (op.transpose_b ? width_ : depth));
    run(ElementKind::matmul, {.settings = {depth, batch_rows, op.transpose_b ? 1 : width_, op.transpose_b ? depth : 1}},
        depth);
  }

  void operator()(const op::RmsNorm& op) const {
    const uint32_t group = op.group_size > 0 ? op.group_size : width_;
    record_norm(frame_, {false, op.epsilon, b_}, {frame_.address(a_), result_, count_ / group, group});
  }

  void operator()(const op::LayerNorm& op) const {
    record_norm(frame_, {true, op.epsilon, b_, c_}, {frame_.address(a_), result_, count_ / width_, width_});
  }

  void operator()(const op::Reduce& op) const { by_rows(static_cast<RowKind>(op.reduction)); }
  void operator()(const op::Softmax& /*op*/) const { by_rows(RowKind::softmax); }

  void operator()(const op::Pool& op) const {
    const Address sequences = frame_.step + frame_.layout.sequences;
    for_elements(frame_, ElementKind::pool,
                 {frame_.address(a_), sequences, 0, result_, {static_cast<uint32_t>(op.pooling)}, count_, width_},
                 divide_up(frame_.shape.tokens, std::max(frame_.shape.sequences, 1U)));
  }

  void operator()(const op::MoeRoute& op) const {
    record_routing(frame_, {op, a_, b_}, result_, frame_.address(node_.outputs[1]));
  }

  void operator()(const op::CausalConv& op) const { record_causal_conv(frame_, node_, op); }
  void operator()(const op::GatedDelta& op) const { record_gated_delta(frame_, node_, op); }

  void operator()(const kit::Op& op) const {
    throw kit::Error(ENGINE_REASON_UNSUPPORTED, "the Vulkan backend has no shader for a lone " + kit::name_of(op));
  }

 private:
  void run(ElementKind kind, Elements elements, uint64_t terms = 1) const {
    elements.a = frame_.address(a_);
    elements.b = frame_.address(b_);
    elements.c = frame_.address(c_);
    elements.result = result_;
    elements.count = count_;
    elements.width = width_;
    for_elements(frame_, kind, elements, terms);
  }

  void by_rows(RowKind kind) const {
    for_rows(frame_, kind, frame_.rows(a_),
             {.source = frame_.address(a_), .result = result_, .width = frame_.width(a_)});
  }

  void map(kit::Function function, kit::Operator operation, float input_scale = 1, float scale = 1) const {
    const uint32_t row_stride = b_ != kit::none && frame_.rows(b_) == frame_.rows(a_) ? frame_.width(b_) : 0;
    const uint32_t column_stride = b_ != kit::none && frame_.width(b_) == width_ ? 1 : 0;
    run(ElementKind::map,
        {.settings = {static_cast<uint32_t>(function), static_cast<uint32_t>(operation), row_stride, column_stride},
         .input_scale = input_scale,
         .scale = scale});
  }

  void copy_columns(kit::ValueId input, uint32_t columns, uint64_t from_column, uint64_t to_column) const {
    for_elements(frame_, ElementKind::copy,
                 {.a = frame_.address(input) + 4 * from_column,
                  .result = result_ + 4 * to_column,
                  .settings = {frame_.width(input), width_},
                  .count = frame_.rows(output_) * columns,
                  .width = columns});
  }

  const Frame& frame_;
  const kit::Node& node_;
  kit::ValueId a_, b_, c_, output_;
  Address result_;
  uint32_t width_, count_;
};

}  // namespace

void record(const Frame& frame, const kit::Node& node) { std::visit(NodeRecorder(frame, node), node.op); }

void record_norm(const Frame& frame, const kit::Norm& norm, const RowMove& move) {
  for_rows(frame, norm.centred ? RowKind::layer_norm : RowKind::rms_norm, move.rows,
           {.source = move.source,
            .weight = frame.address(norm.weight),
            .bias = frame.address(norm.bias),
            .result = move.result,
            .width = move.width,
            .epsilon = norm.epsilon});
}

void record(const Frame& frame, const kit::NormBlock& block) {
  for_rows(
      frame, RowKind::rms_norm, uint64_t{frame.rows(block.input)} * frame.width(block.input) / block.group_size,
      {frame.address(block.input), frame.address(block.norm.weight), 0, frame.address(block.output),
       frame.address(block.gate), frame.address(block.residual), block.scale, block.group_size, block.norm.epsilon},
      block.function);
}

void record_copy(const Frame& frame, Address source, Address target, uint64_t bytes) {
  const auto words = static_cast<uint32_t>(bytes / 4);
  for_elements(frame, ElementKind::copy, {.a = source, .result = target, .count = words, .width = words});
}

void record_upload(const Frame& frame, Address host_step) {
  Elements elements{.a = host_step,
                    .b = frame.blueprint.scratch.address(frame.blueprint.samples),
                    .result = frame.step,
                    .count = static_cast<uint32_t>(frame.layout.bytes / 4)};
  if (const uint32_t fed = frame.shape.fed_input; fed != kit::none) {
    const kit::ValueId ids = frame.program.inputs[fed];
    elements.settings = {static_cast<uint32_t>(frame.layout.inputs[fed] / 4), frame.rows(ids) * frame.width(ids)};
  }
  for_elements(frame, ElementKind::upload, elements);
}

void record_sampling(const Frame& frame, Address host_samples) {
  const kit::ValueId logits = frame.program.outputs[frame.shape.sampled_output];
  const struct {
    Address logits, rows, samples, host_samples;
    uint32_t vocabulary;
  } parameters{frame.address(logits), frame.step + frame.layout.sampling_rows,
               frame.blueprint.scratch.address(frame.blueprint.samples), host_samples, frame.width(logits)};
  frame.dispatch({"sample", frame.threads(1024), Flag{}}, parameters,
                 {frame.shape.wanted, 8 * fetch_work * parameters.vocabulary});
}

}  // namespace engine::vulkan
