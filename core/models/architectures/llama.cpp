// Llama, and the families that differ from it only in their settings and biases: Mistral, SmolLM and Qwen2.
#include "core/models/network.hpp"

namespace engine::models {

Value llama(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);
    const Rotation rotation = network.rotation(layer);

    auto h = rms_norm(x, w.attention_norm);
    auto q = rope(linear(h, w.query), rotation);
    auto k = rope(linear(h, w.key), rotation);
    x = x + linear(attention(q, k, linear(h, w.value), layer), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    x = x + feed_forward(rms_norm(x, w.feed_forward_norm), w.dense);
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
