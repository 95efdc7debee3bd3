#include <cmath>

#include "core/models/network.hpp"

namespace engine::models {
namespace {

int64_t width_of(Value x) { return static_cast<int64_t>(x.network->describe(x).width()); }

/// Adds a node whose output has the rows of x.
Value like(Value x, kit::Node node, int64_t width) {
  return x.network->add_node(std::move(node), x.network->describe(x).axis, width);
}

Value like(Value x, kit::Node node) { return like(x, std::move(node), width_of(x)); }

}  // namespace

Value embed(const Weight& table, Value ids) {
  return like(ids, {kit::op::Embed{}, {ids.network->constant(table).id, ids.id}}, table.shape.back());
}

Value select_rows(Value x) {
  return x.network->add_node({kit::op::SelectRows{}, {x.id}}, kit::Axis::wanted, width_of(x));
}

Value linear(Value x, const Weight& weight) {
  Network& network = *x.network;
  return like(x, {kit::op::Linear{}, {x.id, network.constant(weight).id, network.bias(weight).id}}, weight.shape[0]);
}

Value rms_norm(Value x, const Weight& weight, float epsilon) {
  const auto group_size = static_cast<uint32_t>(weight.shape[0] == width_of(x) ? 0 : weight.shape[0]);
  return like(x, {kit::op::RmsNorm{epsilon, group_size}, {x.id, x.network->constant(weight).id}});
}

Value layer_norm(Value x, const Weight& weight, float epsilon) {
  return like(x, {kit::op::LayerNorm{epsilon}, {x.id, x.network->constant(weight).id, x.network->bias(weight).id}});
}

Value activate(Value x, kit::Function function) { return like(x, {kit::op::Unary{function}, {x.id}}); }

Value glu(Value gate, Value up, kit::Function function) {
  return like(gate, {kit::op::Glu{function}, {gate.id, up.id}});
}

Value rope(Value x, const Rotation& rotation) {
  return like(x, {rotation.op, {x.id, rotation.positions.id, rotation.frequencies.id}});
}

Value attention(Value query, Value key, Value value, uint32_t window) {
  const Configuration& config = query.network->config();
  const kit::op::Attention op{.heads = config.heads,
                              .kv_heads = config.kv_heads,
                              .scale = 1 / std::sqrt(static_cast<float>(config.head_size)),
                              .window = window};
  return like(query, {.op = op, .inputs = {query.id, key.id, value.id}, .cache = query.network->add_cache(window)});
}

Value operator+(Value a, Value b) { return like(a, {kit::op::Binary{kit::Operator::add}, {a.id, b.id}}); }

}  // namespace engine::models
