// Qwen3.5 to 3.8: a gated delta net in most layers and gated attention in the rest, then a dense block or experts.
#include "core/models/network.hpp"

namespace engine::models {
namespace {

Value delta_net(Network& network, Value h, uint32_t layer) {
  const auto weight = [&](std::string_view module, Shape shape) { return Weight{module, layer, std::move(shape)}; };
  const DeltaConfiguration& delta = network.config().delta;
  const int64_t width = network.config().width;
  const int64_t heads = delta.op.heads;
  const int64_t values = heads * delta.value_size;
  const int64_t channels = int64_t{2} * delta.op.key_heads * delta.op.key_size + values;
  const Weight fused = weight("blk.#.attn_qkv_gate", {channels + values, width});
  Weight gates = weight("blk.#.ssm_beta_alpha", {2 * heads, width});
  gates.pieces = {weight("blk.#.ssm_beta", {heads, width}), weight("blk.#.ssm_alpha", {heads, width})};

  auto qkv = linear(h, weight("blk.#.attn_qkv", {channels, width}).within(fused, 0));
  auto z = linear(h, weight("blk.#.attn_gate", {values, width}).within(fused, channels));
  auto ba = linear(h, gates);
  qkv = causal_conv(qkv, weight("blk.#.ssm_conv1d", {channels, delta.taps}), network.config().activation);
  auto y = gated_delta(qkv, ba, weight("blk.#.ssm_a", {heads}), {"blk.#.ssm_dt", layer, {heads}, "bias"});
  y = glu(z, rms_norm(y, weight("blk.#.ssm_norm", {delta.value_size})), kit::Function::silu);
  return linear(y, weight("blk.#.ssm_out", {width, values}));
}

// In the queries' matrix each head's rows are followed by those of its gate.
Value gated_attention(Network& network, Value h, const LayerWeights& w, uint32_t layer) {
  const Rotation rotation = network.rotation(layer);
  const int64_t head = rotation.op.head_size;
  const auto half = [&](std::string_view name, int64_t first) {
    return Weight{name, layer, {w.query.shape[0] / 2, w.query.shape[1]}}.within(w.query, first, head, 2 * head);
  };
  auto q = rope(rms_norm(linear(h, half("blk.#.attn_q", 0)), w.query_norm), rotation);
  auto k = rope(rms_norm(linear(h, w.key), w.key_norm), rotation);
  auto y = attention(q, k, linear(h, w.value), layer);
  return linear(glu(linear(h, half("blk.#.attn_gate", head)), y, kit::Function::sigmoid), w.output);
}

// One more expert serves every token, as far as a gate of its own lets it.
Value shared_expert(const Configuration& config, Value h, uint32_t layer) {
  const int64_t width = config.width;
  const int64_t hidden = config.experts.shared_feed_forward;
  const FeedForwardWeights w = {{"blk.#.ffn_gate_shexp", layer, {hidden, width}},
                                {"blk.#.ffn_up_shexp", layer, {hidden, width}},
                                {"blk.#.ffn_down_shexp", layer, {width, hidden}}};
  auto share = activate(linear(h, {"blk.#.ffn_gate_inp_shexp", layer, {1, width}}), kit::Function::sigmoid);
  return linear(gated(h, w) * share, w.down);
}

}  // namespace

Value qwen35(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = layer_weights(config, layer, 2);

    auto h = rms_norm(x, w.attention_norm);
    x = x + (config.layer[layer].recurrent ? delta_net(network, h, layer) : gated_attention(network, h, w, layer));
    if (layer + 1 == config.layers) x = select_rows(x);

    h = rms_norm(x, w.post_attention_norm);
    if (config.experts.count == 0) {
      x = x + feed_forward(h, w.dense);
    } else {
      if (config.experts.shared_feed_forward != 0) x = x + shared_expert(config, h, layer);
      x = x + experts(h, route(h, w.router), w.experts, {config.activation});
    }
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
