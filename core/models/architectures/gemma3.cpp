// Gemma 3: a norm after each block as well as before it, and mostly sliding layers with a RoPE of their own.
#include <cmath>

#include "core/models/network.hpp"

namespace engine::models {
namespace {

float score_scale(const Network& network) {
  const Configuration& config = network.config();
  if (const Metadata divisor = network.settings().json("query_pre_attn_scalar"))
    return 1 / std::sqrt(real_in(divisor, 1, 1e6));
  // GGUF does not record it. Only the 27B model, known by its depth, does not divide by the head size.
  return config.layers == 62 ? std::sqrt(static_cast<float>(config.heads) / static_cast<float>(config.width)) : 0;
}

}  // namespace

Value gemma3(Network& network) {
  const Configuration& config = network.config();
  auto x = scaled_embed(network.token_table(), network.tokens(), config.width);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);
    const Rotation rotation = network.rotation(layer);

    auto h = rms_norm(x, w.attention_norm);
    auto q = rope(rms_norm(linear(h, w.query), w.query_norm), rotation);
    auto k = rope(rms_norm(linear(h, w.key), w.key_norm), rotation);
    h = attention(q, k, linear(h, w.value), layer, {.scale = score_scale(network)});
    x = x + rms_norm(linear(h, w.output), w.post_attention_norm);
    if (layer + 1 == config.layers) x = select_rows(x);

    x = x + rms_norm(feed_forward(rms_norm(x, w.feed_forward_norm), w.dense), w.post_feed_forward_norm);
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
