// gpt-oss: attention with sinks, in every other layer through a short window, and experts with a clamped gate.
#include "core/models/network.hpp"

namespace engine::models {

Value gpt_oss(Network& network) {
  const Configuration& config = network.config();
  const auto setting = [&](std::string_view key, float usual) {
    return network.settings().json(key) ? real_in(network.settings().json(key), 1e-3, 1e6) : usual;
  };
  const kit::op::MoeFfn clamped = {
      .limit = setting("swiglu_limit", 7), .gate_scale = setting("swiglu_alpha", 1.702F), .up_offset = 1};
  auto x = embed(network.token_table(), network.tokens());
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    LayerWeights w = network.layer(layer);
    const Rotation rotation = network.rotation(layer);
    if (!network.settings().is_gguf()) {  // the rows of gate and up take turns
      w.experts.gate.runs = {0, 1, 2};
      w.experts.up.runs = {1, 1, 2};
    }

    auto h = rms_norm(x, w.attention_norm);
    auto q = rope(linear(h, w.query), rotation);
    auto k = rope(linear(h, w.key), rotation);
    auto sinks = network.constant({"blk.#.attn_sinks", layer, {config.heads}});
    x = x + linear(attention(q, k, linear(h, w.value), layer, {.sinks = sinks}), w.output);
    if (layer + 1 == config.layers) x = select_rows(x);

    h = rms_norm(x, w.post_attention_norm);
    x = x + experts(h, route(h, w.router), w.experts, clamped);
  }
  return network.head(rms_norm(x, network.output_norm()));
}

}  // namespace engine::models
