// GPT-2: learned positions, layer norms and a feed-forward block without a gate.
#include "core/models/network.hpp"

namespace engine::models {

Value gpt2(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  x = x + embed(network.position_table(), network.positions());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);

    auto h = layer_norm(x, w.attention_norm);
    auto q = linear(h, w.query);
    auto k = linear(h, w.key);
    x = x + linear(attention(q, k, linear(h, w.value), layer), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    h = layer_norm(x, w.feed_forward_norm);
    x = x + linear(activate(linear(h, w.dense.up), config.activation), w.dense.down);
  }
  return network.head(layer_norm(x, network.output_norm()));
}

}  // namespace engine::models
