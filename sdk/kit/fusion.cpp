// A task runs where one of its nodes stood, which keeps the order valid: one with a single output at its last node,
// where all that it reads exists, and one with several outputs at its first linear, before anything reads them.
#include <algorithm>
#include <engine/kit/fusion.hpp>
#include <utility>

namespace engine::kit {
namespace {

constexpr size_t most_products = 3;

void add_once(std::vector<ValueId>& list, std::initializer_list<ValueId> values) {
  for (const ValueId id : values) {
    if (id != none && std::find(list.begin(), list.end(), id) == list.end()) list.push_back(id);
  }
}

Task task_of(const Node& node) {
  Task task = {node, {}, node.outputs};
  for (const ValueId id : node.inputs) add_once(task.reads, {id});
  return task;
}

Task task_of(const Projection& projection) {
  Task task = {projection, {}, {}};
  add_once(task.reads, {projection.input, projection.residual});
  if (projection.norm) add_once(task.reads, {projection.norm->weight, projection.norm->bias});
  for (const Product& product : projection.products) {
    add_once(task.reads, {product.weight, product.bias});
    add_once(task.writes, {projection.finish == Finish::store ? product.output : projection.output});
  }
  return task;
}

Task task_of(const AttentionBlock& block) {
  Task task = {block, {}, {block.output}};
  for (const HeadInput* head : {&block.query, &block.key}) {
    add_once(task.reads, {head->input});
    if (head->norm) add_once(task.reads, {head->norm->weight});
    if (head->rotation) add_once(task.reads, {head->rotation->positions, head->rotation->frequencies});
  }
  add_once(task.reads, {block.value, block.sinks});
  return task;
}

template <typename Kind>
const Kind* as(const Node* node) {
  return node != nullptr ? std::get_if<Kind>(&node->op) : nullptr;
}

class Fuser {
 public:
  explicit Fuser(const Program& program)
      : program_(program),
        writer_(program.values.size()),
        readers_(program.values.size()),
        taken_(program.nodes.size()),
        fused_(program.nodes.size()) {
    for (const Node& node : program.nodes) {
      for (const ValueId id : node.inputs) {
        if (id != none) readers_[id].push_back(&node);
      }
      for (const ValueId id : node.outputs) writer_[id] = &node;
    }
    for (const ValueId id : program.outputs) readers_[id].push_back(nullptr);
  }

  std::vector<Task> run() {
    for (const Node& node : program_.nodes) {
      if (as<op::Attention>(&node) != nullptr) fuse_attention(node);
    }
    for (const Node& node : program_.nodes) fuse_finish(node);
    for (const Node& node : program_.nodes) {
      if (is_free_linear(&node)) fuse_siblings(node);
    }
    std::vector<Task> tasks;
    for (size_t i = 0; i < program_.nodes.size(); ++i) {
      if (fused_[i]) tasks.push_back(std::move(*fused_[i]));
      if (!taken_[i]) tasks.push_back(task_of(program_.nodes[i]));
    }
    return tasks;
  }

 private:
  size_t index_of(const Node& node) const { return &node - program_.nodes.data(); }
  size_t width_of(ValueId id) const { return program_.values[id].width(); }
  bool is_computed(ValueId id) const { return program_.values[id].constant == none; }
  bool is_free_linear(const Node* node) const { return as<op::Linear>(node) != nullptr && !taken_[index_of(*node)]; }

  // The node that writes a value, if the value is read exactly that often.
  const Node* private_writer(ValueId id, size_t readers = 1) const {
    return id != none && readers_[id].size() == readers ? writer_[id] : nullptr;
  }

  void take(const Node& node, bool& exact) {
    taken_[index_of(node)] = true;
    exact = exact || node.exact;
  }

  // Whether a norm's groups or a rope's heads, of a size that may be 0 for the whole row, are `size` long.
  bool works_on(const Node& node, uint32_t part, size_t size) const {
    return (part == 0 ? width_of(node.inputs[0]) : part) == size && is_computed(node.inputs[0]);
  }

  HeadInput fuse_head(ValueId input, AttentionBlock& block) {
    HeadInput head = {input, {}, {}};
    const Node* node = private_writer(head.input);
    if (const auto* rope = as<op::Rope>(node); rope != nullptr && works_on(*node, rope->head_size, block.key_size)) {
      head.rotation = Rotation{{block.key_size, rope->interleaved, rope->scale}, node->inputs[1], node->inputs[2]};
      head.input = node->inputs[0];
      take(*node, block.exact);
    }
    node = private_writer(head.input);
    if (const auto* rms = as<op::RmsNorm>(node); rms != nullptr && works_on(*node, rms->group_size, block.key_size)) {
      head.norm = Norm{false, rms->epsilon, node->input(1), none};
      head.input = node->inputs[0];
      take(*node, block.exact);
    }
    return head;
  }

  void fuse_attention(const Node& node) {
    AttentionBlock block;
    block.op = std::get<op::Attention>(node.op);
    block.value = node.input(2);
    block.sinks = node.input(3);
    block.output = node.outputs[0];
    block.cache = node.cache;
    block.key_size = static_cast<uint32_t>(width_of(node.inputs[0]) / block.op.heads);
    block.value_size = static_cast<uint32_t>(width_of(block.output) / block.op.heads);
    block.query = fuse_head(node.inputs[0], block);
    block.key = fuse_head(node.input(1), block);
    take(node, block.exact);
    fused_[index_of(node)] = task_of(block);
  }

  // Fuses a node with the linears that feed it, if it is a way to finish a projection.
  void fuse_finish(const Node& node) {
    const Node* first = private_writer(node.input(0));
    const Node* second = private_writer(node.input(1));
    const auto* unary = as<op::Unary>(&node);
    const auto* glu = as<op::Glu>(&node);
    const auto* binary = as<op::Binary>(&node);
    Projection projection;
    std::vector<const Node*> linears;
    if (unary != nullptr && unary->input_scale == 1 && unary->scale == 1 && is_free_linear(first)) {
      projection.finish = Finish::activate;
      projection.function = unary->function;
      linears = {first};
    } else if (glu != nullptr && is_free_linear(first) && is_free_linear(second) &&
               first->inputs[0] == second->inputs[0]) {
      projection.finish = Finish::gate;
      projection.function = glu->function;
      linears = {first, second};
    } else if (binary != nullptr && binary->operation == Operator::add && adds_equals(node) &&
               (is_free_linear(first) || is_free_linear(second))) {
      projection.finish = Finish::add;
      projection.residual = node.inputs[is_free_linear(second) ? 0 : 1];
      linears = {is_free_linear(second) ? second : first};
    } else {
      return;
    }
    projection.output = node.outputs[0];
    take(node, projection.exact);
    complete(projection, linears, node);
  }

  bool adds_equals(const Node& node) const {
    const Value& a = program_.values[node.inputs[0]];
    const Value& b = program_.values[node.inputs[1]];
    return a.axis == b.axis && a.dimensions == b.dimensions && a.constant == none && b.constant == none;
  }

  // An exact linear stays apart, so that it does not slow the others down.
  void fuse_siblings(const Node& first) {
    std::vector<const Node*> linears;
    for (const Node* reader : readers_[first.inputs[0]]) {
      const bool fits = is_free_linear(reader) && reader->inputs[0] == first.inputs[0] && reader->exact == first.exact;
      const bool listed = !linears.empty() && linears.back() == reader;
      if (fits && !listed && linears.size() < most_products) linears.push_back(reader);
    }
    Projection projection;
    complete(projection, linears, first);
  }

  // Adds the linears, and their norm if nothing else reads it, and puts the projection in the place of a node.
  void complete(Projection& projection, const std::vector<const Node*>& linears, const Node& place) {
    for (const Node* linear : linears) {
      projection.products.push_back({linear->inputs[1], linear->input(2), linear->outputs[0]});
      take(*linear, projection.exact);
    }
    projection.input = linears[0]->inputs[0];
    const Node* node = private_writer(projection.input, linears.size());
    const size_t width = width_of(projection.input);
    if (const auto* rms = as<op::RmsNorm>(node); rms != nullptr && works_on(*node, rms->group_size, width)) {
      projection.norm = Norm{false, rms->epsilon, node->input(1), none};
    } else if (const auto* layer = as<op::LayerNorm>(node); layer != nullptr && works_on(*node, 0, width)) {
      projection.norm = Norm{true, layer->epsilon, node->input(1), node->input(2)};
    }
    if (projection.norm) {
      projection.input = node->inputs[0];
      take(*node, projection.exact);
    }
    fused_[index_of(place)] = task_of(projection);
  }

  const Program& program_;
  std::vector<const Node*> writer_;                // for each value
  std::vector<std::vector<const Node*>> readers_;  // for each value, once a use; null stands for the program's caller
  std::vector<bool> taken_;                        // for each node
  std::vector<std::optional<Task>> fused_;         // for each node
};

}  // namespace

std::vector<Task> fuse(const Program& program) { return Fuser(program).run(); }

std::vector<Task> unfused(const Program& program) {
  std::vector<Task> tasks;
  tasks.reserve(program.nodes.size());
  for (const Node& node : program.nodes) tasks.push_back(task_of(node));
  return tasks;
}

}  // namespace engine::kit
