// Gemma 4: Gemma 3 with normalised values, and by size with layers that share caches, a small embedding of the token
// for each layer, or experts beside the dense block.
#include <cmath>
#include <numbers>

#include "core/models/network.hpp"

namespace engine::models {
namespace {

// Every layer's input, side by side.
Value per_layer_inputs(Network& network, Value x) {
  const Configuration& config = network.config();
  const int64_t width = int64_t{config.layers} * config.per_layer_width;
  auto y =
      linear(x, {"per_layer_model_proj", 0, {width, config.width}}) * (1 / std::sqrt(static_cast<float>(config.width)));
  y = rms_norm(y, Weight{"per_layer_proj_norm", 0, {config.per_layer_width}});
  y = y + scaled_embed(network.table("per_layer_token_embd", width), network.tokens(), config.per_layer_width);
  return y * (1 / std::numbers::sqrt2_v<float>);
}

Value attend(Network& network, Value h, const LayerWeights& w, uint32_t layer) {
  const Rotation rotation = network.rotation(layer);
  auto q = rope(rms_norm(linear(h, w.query), w.query_norm), rotation);
  if (network.config().layer[layer].shares_cache) {
    for (const Weight& unused : {w.key, w.key_norm, w.value}) network.skip(unused);
    return attention(q, {}, {}, layer, {.scale = 1});
  }
  auto k = linear(h, w.key);
  // The larger models' layers of full attention make key and value from one product.
  auto v = network.config().layer[layer].window == 0 && !network.has(w.value) ? k : linear(h, w.value);
  k = rope(rms_norm(k, w.key_norm), rotation);
  return attention(q, k, rms_norm(v, rotation.op.head_size), layer, {.scale = 1});
}

Value add_experts(Network& network, Value x, Value dense, const LayerWeights& w, uint32_t layer) {
  const Configuration& config = network.config();
  const auto norm = [&](std::string_view module) { return Weight{module, layer, {config.width}}; };
  std::vector<float> factors = network.floats({w.router.module, layer, {config.width}, "scale"});
  for (float& factor : factors) factor /= std::sqrt(static_cast<float>(config.width));
  auto scales = network.constant({w.experts.down.module, layer, {config.experts.count}, "scale"});
  auto routed = rms_norm(x, network.constant(TensorName{w.router.module, layer, "scale"}.text(), std::move(factors)));
  dense = rms_norm(dense, norm("blk.#.post_ffw_norm_1"));
  const Routes routes = route(routed, w.router, scales);
  auto y = experts(rms_norm(x, norm("blk.#.pre_ffw_norm_2")), routes, w.experts, {config.activation});
  return dense + rms_norm(y, norm("blk.#.post_ffw_norm_2"));
}

Value take_input(const Configuration& config, Value x, Value inputs, uint32_t layer) {
  const uint32_t width = config.per_layer_width;
  auto gate = linear(x, {"blk.#.inp_gate", layer, {width, config.width}});
  auto y = linear(glu(gate, slice(inputs, layer * width, width), config.activation),
                  {"blk.#.proj", layer, {config.width, width}});
  return rms_norm(y, Weight{"blk.#.post_norm", layer, {config.width}});
}

}  // namespace

Value gemma4(Network& network) {
  const Configuration& config = network.config();
  auto x = scaled_embed(network.token_table(), network.tokens(), config.width);
  auto inputs = config.per_layer_width != 0 ? per_layer_inputs(network, x) : Value{};
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);
    const bool last = layer + 1 == config.layers;

    x = x + rms_norm(linear(attend(network, rms_norm(x, w.attention_norm), w, layer), w.output), w.post_attention_norm);
    if (last) x = select_rows(x);

    auto y = feed_forward(rms_norm(x, w.feed_forward_norm), w.dense);
    if (config.experts.count != 0) y = add_experts(network, x, y, w, layer);
    x = x + rms_norm(y, w.post_feed_forward_norm);
    if (config.per_layer_width != 0) x = x + take_input(config, x, last ? select_rows(inputs) : inputs, layer);
    if (const Weight scale = {"blk.#.layer_output_scale", layer, {1}}; network.has(scale))
      x = x * network.floats(scale)[0];
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
