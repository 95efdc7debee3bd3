#include <cmath>

#include "core/base/error.hpp"
#include "core/models/network.hpp"

namespace engine::models {

namespace op = kit::op;

Value embed(const Weight& table, Value ids) {
  return ids.network->add({op::Embed{}, {ids.network->constant(table).id, ids.id}});
}

Value scaled_embed(const Weight& table, Value ids, uint32_t width) {
  return embed(table, ids) * kit::from_bf16(kit::to_bf16(std::sqrt(static_cast<float>(width))));
}

Value select_rows(Value x) { return x.network->add({op::SelectRows{}, {x.id}}); }

Value slice(Value x, uint32_t begin, uint32_t count) { return x.network->add({op::Slice{begin}, {x.id}}, {count}); }

Value pool(Value x, kit::Pooling pooling) { return x.network->add({op::Pool{pooling}, {x.id}}); }

Value linear(Value x, const Weight& weight) {
  Network& network = *x.network;
  return network.add({op::Linear{}, {x.id, network.constant(weight).id, network.bias(weight).id}});
}

Value rms_norm(Value x, const Weight& weight) { return rms_norm(x, x.network->constant(weight)); }

Value rms_norm(Value x, Value weight) {
  const auto length = static_cast<uint32_t>(x.network->width_of(weight));
  const uint32_t group_size = length == x.network->width_of(x) ? 0 : length;
  return x.network->add({op::RmsNorm{x.network->config().epsilon, group_size}, {x.id, weight.id}});
}

Value rms_norm(Value x, uint32_t group_size) {
  return x.network->add({op::RmsNorm{x.network->config().epsilon, group_size}, {x.id}});
}

Value layer_norm(Value x, const Weight& weight) {
  Network& network = *x.network;
  return network.add(
      {op::LayerNorm{network.config().epsilon}, {x.id, network.constant(weight).id, network.bias(weight).id}});
}

Value activate(Value x, kit::Function function) { return x.network->add({op::Unary{function}, {x.id}}); }

Value glu(Value gate, Value up, kit::Function function) {
  return gate.network->add({op::Glu{function}, {gate.id, up.id}});
}

Value gated(Value x, const FeedForwardWeights& weights) {
  const Value gate = linear(x, weights.gate);
  return glu(gate, linear(x, weights.up), x.network->config().activation);
}

Value feed_forward(Value x, const FeedForwardWeights& weights) { return linear(gated(x, weights), weights.down); }

Value rope(Value x, const Rotation& rotation) {
  return x.network->add({rotation.op, {x.id, rotation.positions.id, rotation.frequencies.id}});
}

Value operator+(Value a, Value b) { return a.network->add({op::Binary{kit::Operator::add}, {a.id, b.id}}); }

Value operator*(Value a, Value b) { return a.network->add({op::Binary{kit::Operator::multiply}, {a.id, b.id}}); }

Value operator*(Value x, float factor) {
  if (!std::isfinite(factor)) bad_input("{}: a scale is {}", x.network->settings().files().path().string(), factor);
  return factor == 1 ? x : x.network->add({op::Unary{.scale = factor}, {x.id}});
}

Value attention(Value query, Value key, Value value, uint32_t layer, const AttentionOptions& options) {
  Network& network = *query.network;
  const LayerConfiguration& own = network.config().layer[layer];
  if (own.shares_cache != (key.id == kit::none)) {
    bad_input("{}: layers of this architecture cannot share keys and values",
              network.settings().files().path().string());
  }
  const bool encoder = network.settings().architecture().encoder;
  const op::Attention attend{
      .heads = network.config().heads,
      .kv_heads = own.kv_heads,
      .scale = options.scale != 0 ? options.scale : 1 / std::sqrt(static_cast<float>(own.head_size)),
      .causal = !encoder,
      .window = own.window};
  return network.add({.op = attend,
                      .inputs = {query.id, key.id, value.id, options.sinks.id},
                      .cache = encoder ? kit::none : network.paged_cache(layer)});
}

Routes route(Value x, const Weight& router, Value scales) {
  Network& network = *x.network;
  if (network.config().experts.count == 0)
    bad_input("{}: the configuration has no experts", network.settings().files().path().string());
  const Value logits = network.add(
      {.op = op::Linear{}, .inputs = {x.id, network.constant(router).id, network.bias(router).id}, .exact = true});
  const Value ids = network.add({network.config().experts.routing, {logits.id, scales.id}});
  return {ids, {&network, network.last_outputs()[1]}};
}

Value experts(Value x, const Routes& routes, const FeedForwardWeights& weights, const op::MoeFfn& op) {
  Network& network = *x.network;
  std::vector<kit::ValueId> inputs = {x.id, routes.ids.id, routes.weights.id};
  for (const Weight* weight : {&weights.gate, &weights.up, &weights.down})
    inputs.push_back(network.constant(*weight).id);
  for (const Weight* weight : {&weights.gate, &weights.up, &weights.down}) inputs.push_back(network.bias(*weight).id);
  return network.add({op, std::move(inputs)});
}

Value causal_conv(Value x, const Weight& weight, kit::Function function) {
  Network& network = *x.network;
  return network.add({.op = op::CausalConv{function},
                      .inputs = {x.id, network.constant(weight).id, network.bias(weight).id},
                      .cache = network.slot_cache(1, weight.shape[1] - 1, weight.shape[0])});
}

Value gated_delta(Value x, Value gates, const Weight& rates, const Weight& biases) {
  Network& network = *x.network;
  const DeltaConfiguration& delta = network.config().delta;
  return network.add({.op = delta.op,
                      .inputs = {x.id, gates.id, network.constant(rates).id, network.constant(biases).id},
                      .cache = network.slot_cache(delta.op.heads, delta.op.key_size, delta.value_size)});
}

}  // namespace engine::models
