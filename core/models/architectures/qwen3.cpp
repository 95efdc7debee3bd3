// Qwen3: Llama with a norm on each head of the queries and keys, and in Qwen3-MoE with experts.
#include "core/models/network.hpp"

namespace engine::models {

Value qwen3(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);
    const Rotation rotation = network.rotation(layer);

    auto h = rms_norm(x, w.attention_norm);
    auto q = rope(rms_norm(linear(h, w.query), w.query_norm), rotation);
    auto k = rope(rms_norm(linear(h, w.key), w.key_norm), rotation);
    x = x + linear(attention(q, k, linear(h, w.value), layer), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    h = rms_norm(x, w.feed_forward_norm);
    const bool dense = config.experts.count == 0 || network.has(w.dense.up);
    x = x + (dense ? feed_forward(h, w.dense) : experts(h, route(h, w.router), w.experts, {config.activation}));
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
