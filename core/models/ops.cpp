#include <cmath>

#include "core/models/network.hpp"

namespace engine::models {

Value embed(const Weight& table, Value ids) {
  return ids.network->add({kit::op::Embed{}, {ids.network->constant(table).id, ids.id}});
}

Value select_rows(Value x) { return x.network->add({kit::op::SelectRows{}, {x.id}}); }

Value linear(Value x, const Weight& weight) {
  Network& network = *x.network;
  return network.add({kit::op::Linear{}, {x.id, network.constant(weight).id, network.bias(weight).id}});
}

Value rms_norm(Value x, const Weight& weight, float epsilon) {
  const auto length = static_cast<uint32_t>(weight.shape[0]);
  const uint32_t group_size = length == x.network->width_of(x) ? 0 : length;
  return x.network->add({kit::op::RmsNorm{epsilon, group_size}, {x.id, x.network->constant(weight).id}});
}

Value layer_norm(Value x, const Weight& weight, float epsilon) {
  return x.network->add(
      {kit::op::LayerNorm{epsilon}, {x.id, x.network->constant(weight).id, x.network->bias(weight).id}});
}

Value activate(Value x, kit::Function function) { return x.network->add({kit::op::Unary{function}, {x.id}}); }

Value glu(Value gate, Value up, kit::Function function) {
  return gate.network->add({kit::op::Glu{function}, {gate.id, up.id}});
}

Value rope(Value x, const Rotation& rotation) {
  return x.network->add({rotation.op, {x.id, rotation.positions.id, rotation.frequencies.id}});
}

Value attention(Value query, Value key, Value value, uint32_t window) {
  const Configuration& config = query.network->config();
  const kit::op::Attention op{.heads = config.heads,
                              .kv_heads = config.kv_heads,
                              .scale = 1 / std::sqrt(static_cast<float>(config.head_size)),
                              .window = window};
  return query.network->add(
      {.op = op, .inputs = {query.id, key.id, value.id}, .cache = query.network->add_cache(window)});
}

Value operator+(Value a, Value b) { return a.network->add({kit::op::Binary{kit::Operator::add}, {a.id, b.id}}); }

}  // namespace engine::models
