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
  add_once(task.reads, {projection.input, projection.residual, projection.factor});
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
  if (block.value_norm) add_once(task.reads, {block.value_norm->weight});
  return task;
}

Task task_of(const NormBlock& block) {
  Task task = {block, {}, {block.output}};
  add_once(task.reads, {block.input, block.norm.weight, block.gate, block.residual});
  return task;
}

Task task_of(const ExpertBlock& block) {
  Task task = {block, {}, {block.output}};
  add_once(task.reads, {block.input, block.ids, block.weights, block.residual});
  if (block.norm) add_once(task.reads, {block.norm->weight});
  if (block.routing) add_once(task.reads, {block.routing->logits, block.routing->scales});
  for (const Product& product : {block.gate, block.up, block.down})
    add_once(task.reads, {product.weight, product.bias});
  return task;
}

template <typename Kind>
const Kind* as(const Node* node) {
  return node != nullptr ? std::get_if<Kind>(&node->op) : nullptr;
}

class Fuser {
 public:
  Fuser(const Program& program, const Patterns& patterns)
      : program_(program),
        patterns_(patterns),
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
    for (const Node& node : program_.nodes) {
      if (patterns_.expert_blocks && as<op::MoeFfn>(&node) != nullptr) fuse_experts(node);
      if (patterns_.norm_blocks && as<op::RmsNorm>(&node) != nullptr && is_free(&node)) fuse_norm(node);
    }
    for (const Node& node : program_.nodes) {
      if (is_free(&node)) fuse_finish(node);
    }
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
  bool is_free(const Node* node) const { return node != nullptr && !taken_[index_of(*node)]; }
  bool is_free_linear(const Node* node) const { return as<op::Linear>(node) != nullptr && is_free(node); }

  // The node that writes a value, if the value is read only once.
  const Node* private_writer(ValueId id) const {
    return id != none && readers_[id].size() == 1 ? writer_[id] : nullptr;
  }

  // The one node that reads a node's output, if it is in no group yet.
  const Node* free_reader(const Node& node) const {
    const std::vector<const Node*>& readers = readers_[node.outputs[0]];
    return readers.size() == 1 && is_free(readers[0]) ? readers[0] : nullptr;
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
    const Node* norm = patterns_.value_norms ? private_writer(block.value) : nullptr;
    if (const auto* rms = as<op::RmsNorm>(norm); rms != nullptr && works_on(*norm, rms->group_size, block.value_size)) {
      block.value_norm = Norm{false, rms->epsilon, norm->input(1), none};
      block.value = norm->inputs[0];
      take(*norm, block.exact);
    }
    take(node, block.exact);
    fused_[index_of(node)] = task_of(block);
  }

  // Takes the addition that follows `last`, if one does, and returns its other operand.
  ValueId take_residual(const Node*& last, bool& exact) {
    const Node* next = free_reader(*last);
    const auto* binary = as<op::Binary>(next);
    if (binary == nullptr || binary->operation != Operator::add || !adds_equals(*next)) return none;
    const ValueId sum_of_group = std::exchange(last, next)->outputs[0];
    take(*next, exact);
    return next->inputs[next->inputs[0] == sum_of_group ? 1 : 0];
  }

  // Takes the norm of whole rows that writes `input`, if every reader can repeat it, and moves `input` before it.
  std::optional<Norm> take_norm(ValueId& input, bool& exact) {
    const Node* node = writer_[input];
    const auto* rms = as<op::RmsNorm>(node);
    const auto* layer = as<op::LayerNorm>(node);
    if (rms == nullptr && layer == nullptr) return std::nullopt;
    const auto repeats = [&](const Node* reader) {
      const bool experts = patterns_.expert_blocks && rms != nullptr && as<op::MoeFfn>(reader) != nullptr;
      return as<op::Linear>(reader) != nullptr || (experts && reader->inputs[2] != input);
    };
    if (!works_on(*node, rms != nullptr ? rms->group_size : 0, width_of(input)) ||
        !std::all_of(readers_[input].begin(), readers_[input].end(), repeats)) {
      return std::nullopt;
    }
    take(*node, exact);
    input = node->inputs[0];
    return Norm{rms == nullptr, rms != nullptr ? rms->epsilon : layer->epsilon, node->input(1), node->input(2)};
  }

  void fuse_experts(const Node& node) {
    ExpertBlock block;
    block.op = std::get<op::MoeFfn>(node.op);
    block.input = node.inputs[0];
    block.norm = take_norm(block.input, block.exact);
    block.top_k = static_cast<uint32_t>(width_of(node.inputs[1]));
    const Node* route = private_writer(node.inputs[1]);
    if (as<op::MoeRoute>(route) != nullptr && route == private_writer(node.inputs[2])) {
      block.routing = Routing{std::get<op::MoeRoute>(route->op), route->inputs[0], route->input(1)};
      take(*route, block.exact);
    } else {
      block.ids = node.inputs[1];
      block.weights = node.inputs[2];
    }
    block.gate = {node.inputs[3], node.input(6)};
    block.up = {node.inputs[4], node.input(7)};
    block.down = {node.inputs[5], node.input(8)};
    take(node, block.exact);
    const Node* last = &node;
    block.residual = take_residual(last, block.exact);
    block.output = last->outputs[0];
    fused_[index_of(*last)] = task_of(block);
  }

  void fuse_norm(const Node& node) {
    if (!is_computed(node.inputs[0])) return;
    const auto& rms = std::get<op::RmsNorm>(node.op);
    NormBlock block;
    block.input = node.inputs[0];
    block.norm = {false, rms.epsilon, node.input(1), none};
    block.group_size = rms.group_size != 0 ? rms.group_size : static_cast<uint32_t>(width_of(block.input));
    const Node* last = &node;
    const Node* next = free_reader(node);
    if (as<op::Glu>(next) != nullptr && next->inputs[1] == node.outputs[0] && is_computed(next->inputs[0])) {
      block.gate = next->inputs[0];
      block.function = as<op::Glu>(next)->function;
      take(*(last = next), block.exact);
    }
    block.residual = take_residual(last, block.exact);
    next = free_reader(*last);
    if (const auto* unary = as<op::Unary>(next); unary != nullptr && unary->function == Function::identity) {
      block.scale = unary->input_scale * unary->scale;
      take(*(last = next), block.exact);
    }
    if (last == &node) return;
    take(node, block.exact);
    block.output = last->outputs[0];
    fused_[index_of(*last)] = task_of(block);
  }

  void take_factor(Projection& projection, ValueId factor) {
    projection.factor = factor;
    const Node* node = private_writer(factor);
    if (const auto* slice = as<op::Slice>(node); slice != nullptr && is_computed(node->inputs[0])) {
      projection.factor = node->inputs[0];
      projection.factor_begin = slice->begin;
      take(*node, projection.exact);
    }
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
    } else if (glu != nullptr && patterns_.factors && is_free_linear(first) && is_computed(node.inputs[1])) {
      projection.finish = Finish::multiply;
      projection.function = glu->function;
      take_factor(projection, node.inputs[1]);
      linears = {first};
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

  // Adds the linears and their norm, and puts the projection in the place of a node.
  void complete(Projection& projection, const std::vector<const Node*>& linears, const Node& place) {
    for (const Node* linear : linears) {
      projection.products.push_back({linear->inputs[1], linear->input(2), linear->outputs[0]});
      take(*linear, projection.exact);
    }
    projection.input = linears[0]->inputs[0];
    projection.norm = take_norm(projection.input, projection.exact);
    fused_[index_of(place)] = task_of(projection);
  }

  const Program& program_;
  Patterns patterns_;
  std::vector<const Node*> writer_;                // for each value
  std::vector<std::vector<const Node*>> readers_;  // for each value, once a use; null stands for the program's caller
  std::vector<bool> taken_;                        // for each node
  std::vector<std::optional<Task>> fused_;         // for each node
};

}  // namespace

std::vector<Task> fuse(const Program& program, const Patterns& patterns) { return Fuser(program, patterns).run(); }

std::vector<Task> unfused(const Program& program) {
  std::vector<Task> tasks;
  tasks.reserve(program.nodes.size());
  for (const Node& node : program.nodes) tasks.push_back(task_of(node));
  return tasks;
}

}  // namespace engine::kit
