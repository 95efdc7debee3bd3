#include "core/models/network.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/models/rope_frequencies.hpp"

namespace engine::models {
namespace {

Shape shape_of(const Weight& weight, bool of_bias) {
  return {weight.shape.begin(), weight.shape.end() - (of_bias && weight.shape.size() > 1 ? 1 : 0)};
}

TensorName name_of(const Weight& weight, bool of_bias) {
  return {weight.module, weight.layer, of_bias ? "bias" : weight.part};
}

}  // namespace

Network::Network(const ModelFiles& files, const Architecture& architecture)
    : settings_(files, architecture),
      config_(read_configuration(settings_)),
      checkpoint_(files, *architecture.layout),
      weights_(std::make_shared<MappedWeights>(files)) {
  model_.vocabulary_size = config_.vocabulary;
  model_.trained_context = config_.context;
}

Rotation Network::rotation(uint32_t layer) {
  const uint32_t head_size = config_.layer[layer].head_size;
  const bool local = settings_.architecture().local_rope && config_.layer[layer].window != 0;
  if (const auto known = rotations_.find({head_size, local}); known != rotations_.end()) return known->second;

  RopeFrequencies rope = rope_frequencies(settings_, checkpoint_, head_size, local);
  model_.trained_context = std::max(model_.trained_context, rope.context);
  const bool interleaved = settings_.is_gguf() && settings_.architecture().gguf_interleaves_rope;
  const Value frequencies =
      constant(local ? "rope.local_frequencies" : "rope.frequencies", std::move(rope.frequencies));
  return rotations_[{head_size, local}] = {{head_size, interleaved, rope.scale}, positions(), frequencies};
}

Weight Network::token_table() const { return {"token_embd", 0, {config_.vocabulary, config_.width}}; }

Weight Network::position_table() {
  model_.context_is_hard_limit = true;
  return {"position_embd", 0, {config_.context, config_.width}};
}

Weight Network::table(std::string_view module, int64_t width) const {
  return {module, 0, {checkpoint_.length_of({module}), width}};
}

Weight Network::output_norm() const { return {"output_norm", 0, {config_.width}}; }

bool Network::has(const Weight& weight) const {
  return checkpoint_.has(name_of(weight, false)) || is_within_whole(weight);
}

void Network::skip(const Weight& weight) {
  for (const bool of_bias : {false, true}) checkpoint_.skip(name_of(weight, of_bias));
}

Value Network::head(Value x) {
  const Weight output = {"output", 0, token_table().shape};
  if (config_.pooling) {
    set_task(Task::embed);
    skip(output);
    return x;
  }
  // A multimodal model may say this for itself rather than for its text part.
  const Metadata tied = settings_.files().metadata()["tie_word_embeddings"];
  const bool ties =
      checkpoint_.ties_output(tied.boolean_or(false) || settings_.json("tie_word_embeddings").boolean_or(false));
  const Value logits = linear(x, ties ? token_table() : output);
  const float cap = config_.logit_cap;
  return cap == 0 ? logits : add({kit::op::Unary{kit::Function::tanh, 1 / cap, cap}, {logits.id}});
}

LanguageModel Network::finish(Value output) && {
  for (uint32_t draft = 0; draft < config_.draft_layers; ++draft) checkpoint_.skip_gguf_layer(config_.layers + draft);
  checkpoint_.refuse_leftovers();
  builder_.output(output.id);
  model_.weights = weights_;
  return std::move(model_);
}

Value Network::add(kit::Node node, const Shape& dimensions) {
  return {this, builder_.add(std::move(node), dimensions)};
}

Value Network::constant(const std::string& name, std::vector<float> vector) {
  const size_t length = vector.size();
  weights_->add(from_floats(std::move(vector), length));
  return {this, builder_.constant({name, "f32", {static_cast<int64_t>(length)}})};
}

Value Network::bias(const Weight& weight) {
  const Weight* stored = &weight;
  while (is_within_whole(*stored)) stored = &stored->whole.front();
  return checkpoint_.has(name_of(*stored, true)) ? load(weight, true) : Value{this};
}

uint32_t Network::paged_cache(uint32_t layer) {
  const LayerConfiguration& own = config_.layer[layer];
  std::vector<uint32_t>& windows = model_.pool_windows;
  const auto pool = static_cast<uint32_t>(std::ranges::find(windows, own.window) - windows.begin());
  std::vector<kit::Cache>& caches = model_.graph.caches;
  if (own.shares_cache) {
    for (auto index = static_cast<uint32_t>(caches.size()); index-- > 0;) {
      const kit::Cache& cache = caches[index];
      if (cache.pool == pool && cache.heads == own.kv_heads && cache.key_size == own.head_size) return index;
    }
    bad_input("{}: layer {} is to share the keys and values of an earlier layer of its kind, but there is none",
              settings_.files().path().string(), layer);
  }
  if (pool == windows.size()) windows.push_back(own.window);
  model_.graph.pool_count = static_cast<uint32_t>(windows.size());
  caches.push_back({.pool = pool, .heads = own.kv_heads, .key_size = own.head_size, .value_size = own.head_size});
  return static_cast<uint32_t>(caches.size() - 1);
}

uint32_t Network::slot_cache(uint32_t heads, uint32_t rows, uint32_t columns) {
  model_.graph.caches.push_back({kit::CacheKind::slot, "f32", 0, heads, rows, columns});
  return static_cast<uint32_t>(model_.graph.caches.size() - 1);
}

Source Network::source_of(const Weight& weight, bool of_bias) {
  if (is_within_whole(weight)) {
    const Source whole = source_of(weight.whole.front(), of_bias);
    if (!of_bias) return pick_rows(whole, weight.runs);
    return from_floats(pick_rows(from_floats(whole.floats(), 1), weight.runs).floats(), shape_of(weight, true).back());
  }
  if (weight.pieces.empty() || has(weight))
    return checkpoint_.take(name_of(weight, of_bias), shape_of(weight, of_bias));
  std::vector<Source> pieces;
  pieces.reserve(weight.pieces.size());
  for (const Weight& piece : weight.pieces) pieces.push_back(source_of(piece, false));
  return joined(std::move(pieces));
}

Value Network::load(const Weight& weight, bool of_bias) {
  const std::string name = name_of(weight, of_bias).text();
  if (const auto known = loaded_.find(name); known != loaded_.end()) return known->second;
  const Source source = source_of(weight, of_bias);
  weights_->add(source);
  return loaded_[name] = {this,
                          builder_.constant({name, std::string(source.encoding->name), shape_of(weight, of_bias)})};
}

}  // namespace engine::models
