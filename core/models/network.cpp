#include "core/models/network.hpp"

#include <algorithm>

#include "core/models/rope_frequencies.hpp"

namespace engine::models {

Network::Network(const ModelFiles& files, const Architecture& architecture)
    : files_(files),
      architecture_(architecture),
      config_(read_configuration(files, architecture)),
      checkpoint_(files, *architecture.layout),
      weights_(std::make_shared<MappedWeights>(files)) {}

Rotation Network::rotation() {
  std::vector<float> frequencies = rope_frequencies(files_, checkpoint_, config_.head_size);
  const auto pairs = static_cast<int64_t>(frequencies.size());
  weights_->add(std::move(frequencies));
  const bool interleaved = files_.format() == ModelFormat::gguf && architecture_.gguf_interleaves_rope;
  return {.op = {.head_size = config_.head_size, .interleaved = interleaved},
          .positions = positions(),
          .frequencies = {this, builder_.constant({"rope.frequencies", "f32", {pairs}})}};
}

Weight Network::token_table() const { return {"token_embd", 0, {config_.vocabulary, config_.width}}; }

Weight Network::position_table() {
  model_.context_is_hard_limit = true;
  return {"position_embd", 0, {config_.context, config_.width}};
}

LayerWeights Network::layer(uint32_t index) const {
  const int64_t width = config_.width;
  const int64_t head = config_.head_size;
  const int64_t queries = config_.heads * head;
  const int64_t keys = config_.kv_heads * head;
  const int64_t hidden = config_.feed_forward;
  const auto fused_at = [&](int64_t row) { return Weight::Fused{"blk.#.attn_qkv", queries + 2 * keys, row}; };
  return {
      .attention_norm = {"blk.#.attn_norm", index, {width}},
      .query = {"blk.#.attn_q", index, {queries, width}, fused_at(0)},
      .key = {"blk.#.attn_k", index, {keys, width}, fused_at(queries)},
      .value = {"blk.#.attn_v", index, {keys, width}, fused_at(queries + keys)},
      .query_norm = {"blk.#.attn_q_norm", index, {head}},
      .key_norm = {"blk.#.attn_k_norm", index, {head}},
      .output = {"blk.#.attn_output", index, {width, queries}},
      .feed_forward_norm = {"blk.#.ffn_norm", index, {width}},
      .gate = {"blk.#.ffn_gate", index, {hidden, width}},
      .up = {"blk.#.ffn_up", index, {hidden, width}},
      .down = {"blk.#.ffn_down", index, {width, hidden}},
  };
}

Weight Network::output_norm() const { return {"output_norm", 0, {config_.width}}; }

Weight Network::output() {
  return checkpoint_.ties_output() ? token_table() : Weight{"output", 0, token_table().shape};
}

LanguageModel Network::finish(Value logits) && {
  checkpoint_.refuse_leftovers();
  builder_.output(logits.id);
  model_.weights = weights_;
  model_.vocabulary_size = config_.vocabulary;
  model_.trained_context = config_.context;
  return std::move(model_);
}

Value Network::add(kit::Node node) {
  while (!node.inputs.empty() && node.inputs.back() == kit::none) node.inputs.pop_back();
  return {this, builder_.add(std::move(node))};
}

Value Network::constant(const Weight& weight) { return load(weight, "weight", weight.shape); }

Value Network::bias(const Weight& weight) {
  const std::string_view module = is_fused(weight) ? weight.fused->module : weight.module;
  return checkpoint_.has({module, weight.layer, "bias"}) ? load(weight, "bias", {weight.shape.front()}) : Value{this};
}

uint32_t Network::add_cache(uint32_t window) {
  std::vector<uint32_t>& windows = model_.pool_windows;
  const auto pool = static_cast<uint32_t>(std::find(windows.begin(), windows.end(), window) - windows.begin());
  if (pool == windows.size()) windows.push_back(window);
  model_.graph.pool_count = static_cast<uint32_t>(windows.size());
  std::vector<kit::Cache>& caches = model_.graph.caches;
  caches.push_back(
      {.pool = pool, .heads = config_.kv_heads, .key_size = config_.head_size, .value_size = config_.head_size});
  return static_cast<uint32_t>(caches.size() - 1);
}

Value Network::load(const Weight& weight, std::string_view part, const Shape& shape) {
  const TensorName name{weight.module, weight.layer, part};
  if (const auto known = loaded_.find(name.text()); known != loaded_.end()) return known->second;

  Source source;
  if (is_fused(weight)) {
    Shape whole = shape;
    whole.front() = weight.fused->rows;
    source =
        checkpoint_.take_part({weight.fused->module, weight.layer, part}, whole, weight.fused->first_row, shape[0]);
  } else {
    source = checkpoint_.take(name, shape);
  }
  weights_->add(source);
  return loaded_[name.text()] = {this, builder_.constant({name.text(), std::string(source.encoding->name), shape})};
}

bool Network::is_fused(const Weight& weight) const {
  return weight.fused && checkpoint_.has({weight.fused->module, weight.layer});
}

}  // namespace engine::models
