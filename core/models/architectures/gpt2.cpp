// GPT-2: learned positions, layer norms and a feed-forward block without a gate.
#include "core/models/network.hpp"

namespace engine::models {

Value gpt2(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  x = x + embed(network.position_table(), network.positions());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);

    auto h = layer_norm(x, w.attention_norm, config.epsilon);
    auto q = linear(h, w.query);
    auto k = linear(h, w.key);
    x = x + linear(attention(q, k, linear(h, w.value)), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    h = layer_norm(x, w.feed_forward_norm, config.epsilon);
    x = x + linear(activate(linear(h, w.up), config.activation), w.down);
  }
  return linear(layer_norm(x, network.output_norm(), config.epsilon), network.output());
}

}  // namespace engine::models
