// Qwen3: Llama with a norm on each head of the queries and keys.
#include "core/models/network.hpp"

namespace engine::models {

Value qwen3(Network& network) {
  const Configuration& config = network.config();
  const Rotation rotation = network.rotation();
  auto x = embed(network.token_table(), network.tokens());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);

    auto h = rms_norm(x, w.attention_norm, config.epsilon);
    auto q = rope(rms_norm(linear(h, w.query), w.query_norm, config.epsilon), rotation);
    auto k = rope(rms_norm(linear(h, w.key), w.key_norm, config.epsilon), rotation);
    x = x + linear(attention(q, k, linear(h, w.value), config.windows[layer]), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    h = rms_norm(x, w.feed_forward_norm, config.epsilon);
    auto gate = linear(h, w.gate);
    x = x + linear(glu(gate, linear(h, w.up), config.activation), w.down);
  }
  return linear(rms_norm(x, network.output_norm(), config.epsilon), network.output());
}

}  // namespace engine::models
