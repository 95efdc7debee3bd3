#include "core/models/weights.hpp"

namespace engine::models {

Weight Weight::within(const Weight& larger, int64_t first, int64_t count, int64_t period) const {
  const auto rows_of = [](const Shape& sizes) { return sizes[sizes.size() - 2]; };
  Weight result = {module, layer, shape, part, {larger}};
  result.runs = {static_cast<size_t>(first), static_cast<size_t>(count != 0 ? count : rows_of(shape)),
                 static_cast<size_t>(period != 0 ? period : rows_of(larger.shape))};
  return result;
}

LayerWeights layer_weights(const Configuration& config, uint32_t layer, int64_t query_copies) {
  const auto weight = [&](std::string_view module, Shape shape) { return Weight{module, layer, std::move(shape)}; };
  const int64_t width = config.width;
  const int64_t head = config.layer[layer].head_size;
  const int64_t queries = query_copies * config.heads * head;
  const int64_t keys = config.layer[layer].kv_heads * head;
  const int64_t hidden = config.layer[layer].feed_forward;
  const int64_t experts = config.experts.count;
  const int64_t expert_hidden = config.experts.feed_forward;
  const Weight fused = weight("blk.#.attn_qkv", {queries + 2 * keys, width});
  const Weight gate_and_up = weight("blk.#.ffn_gate_up_exps", {experts, 2 * expert_hidden, width});
  return {
      .attention_norm = weight("blk.#.attn_norm", {width}),
      .query = weight("blk.#.attn_q", {queries, width}).within(fused, 0),
      .key = weight("blk.#.attn_k", {keys, width}).within(fused, queries),
      .value = weight("blk.#.attn_v", {keys, width}).within(fused, queries + keys),
      .query_norm = weight("blk.#.attn_q_norm", {head}),
      .key_norm = weight("blk.#.attn_k_norm", {head}),
      .output = weight("blk.#.attn_output", {width, config.heads * head}),
      .post_attention_norm = weight("blk.#.post_attention_norm", {width}),
      .feed_forward_norm = weight("blk.#.ffn_norm", {width}),
      .post_feed_forward_norm = weight("blk.#.post_ffw_norm", {width}),
      .router = weight("blk.#.ffn_gate_inp", {experts, width}),
      .dense = {weight("blk.#.ffn_gate", {hidden, width}), weight("blk.#.ffn_up", {hidden, width}),
                weight("blk.#.ffn_down", {width, hidden})},
      .experts = {weight("blk.#.ffn_gate_exps", {experts, expert_hidden, width}).within(gate_and_up, 0),
                  weight("blk.#.ffn_up_exps", {experts, expert_hidden, width}).within(gate_and_up, expert_hidden),
                  weight("blk.#.ffn_down_exps", {experts, width, expert_hidden})},
  };
}

}  // namespace engine::models
