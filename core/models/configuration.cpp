#include "core/models/configuration.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/error.hpp"
#include "core/formats/limits.hpp"
#include "core/models/pooling.hpp"

namespace engine::models {
namespace {

// Far above any real model, and low enough that no product of sizes overflows.
constexpr uint32_t max_layers = 1U << 10;
constexpr uint32_t max_draft_layers = 1U << 4;
constexpr uint32_t max_heads = 1U << 12;
constexpr uint32_t max_head_size = 1U << 12;
constexpr uint32_t max_experts = 1U << 12;
constexpr uint32_t max_taps = 1U << 6;
constexpr uint32_t max_width = 1U << 20;
constexpr uint32_t max_vocabulary = limit::tokens;
constexpr uint32_t max_context = 1U << 30;

/// A fallback of 0 makes the value required.
uint32_t size_of(const Metadata& value, uint32_t highest, uint32_t fallback = 0) {
  if (!value && fallback >= 1 && fallback <= highest) return fallback;
  return static_cast<uint32_t>(value.integer_in(1, highest));
}

uint32_t count_of(const Metadata& value, uint32_t highest) {
  return value ? static_cast<uint32_t>(value.integer_in(0, highest)) : 0;
}

/// GGUF has one value for all layers, or a list.
Metadata of_layer(const Metadata& value, uint32_t layer, const Configuration& config) {
  if (value.kind() != Metadata::Kind::array) return value;
  if (value.size() != config.layers + config.draft_layers) {
    value.refuse(format("has {} entries for {} layers", value.size(), config.layers + config.draft_layers));
  }
  return value.at(layer);
}

uint32_t read_vocabulary(const Settings& settings) {
  if (!settings.is_gguf()) return size_of(settings.json("vocab_size"), max_vocabulary);
  const ModelFiles& files = settings.files();
  const std::vector<int64_t>& shape = files.tensor("token_embd.weight").shape;
  if (shape.empty() || shape[0] < 1 || shape[0] > max_vocabulary) {
    bad_input("{}: token_embd.weight must have from 1 to {} rows", files.path().string(), max_vocabulary);
  }
  return static_cast<uint32_t>(shape[0]);
}

kit::Function read_activation(const Metadata& name) {
  constexpr std::pair<std::string_view, kit::Function> functions[] = {
      {"gelu", kit::Function::gelu},          {"gelu_fast", kit::Function::gelu_tanh},
      {"gelu_new", kit::Function::gelu_tanh}, {"gelu_pytorch_tanh", kit::Function::gelu_tanh},
      {"relu", kit::Function::relu},          {"silu", kit::Function::silu},
      {"swish", kit::Function::silu},
  };
  std::vector<std::string_view> supported;
  for (const auto& [known, function] : functions) {
    if (known == name.string()) return function;
    supported.push_back(known);
  }
  name.refuse(format("is '{}', an activation that is not supported. Supported: {}.", name.string(), join(supported)));
}

/// Whether a layer is of the family's `other` type rather than one of full attention. `pattern` is a list of types or
/// of flags, or the number of layers from one of full attention to the next.
bool is_of_type(std::string_view other, const Metadata& pattern, uint32_t layer, const Configuration& config) {
  if (pattern.kind() != Metadata::Kind::array) return (layer + 1) % size_of(pattern, max_layers) != 0;
  const Metadata type = of_layer(pattern, layer, config);
  if (type.kind() == Metadata::Kind::integer) return type.integer() != 0;
  if (type.kind() != Metadata::Kind::string) return type.boolean();
  if (type.string() != "full_attention" && type.string() != other) {
    pattern.refuse(format("has '{}', which is not supported. Supported: full_attention, {}.", type.string(), other));
  }
  return type.string() == other;
}

uint32_t read_window(const Settings& settings, uint32_t layer, const Configuration& config) {
  const Metadata pattern =
      settings.find({"attention.sliding_window_pattern"}, {"layer_types", "sliding_window_pattern"});
  const WindowRule rule = settings.architecture().window_rule;
  const bool if_enabled = rule == WindowRule::by_type_if_enabled || rule == WindowRule::every_layer_if_enabled;
  bool by_type = static_cast<bool>(pattern);
  if (!settings.is_gguf()) {
    if (rule == WindowRule::ignored || (if_enabled && !settings.json("use_sliding_window").boolean_or(false))) return 0;
    by_type = rule == WindowRule::by_type || rule == WindowRule::by_type_if_enabled;
  }
  const bool slides = !by_type || (pattern ? is_of_type("sliding_attention", pattern, layer, config)
                                           : layer >= settings.json("max_window_layers").integer());
  return slides ? count_of(settings.find({"attention.sliding_window"}, {"sliding_window"}), max_context) : 0;
}

/// The keys may be padded with zeros.
uint32_t layer_named_by(const Metadata& object, size_t index) {
  constexpr size_t max_digits = 8;
  const std::string_view key = object.key_at(index).substr(0, max_digits);
  uint32_t layer = 0;
  const size_t digits = std::from_chars(key.data(), key.data() + key.size(), layer).ptr - key.data();
  if (digits == 0 || digits != object.key_at(index).size()) object.at(index).refuse("is not the number of a layer");
  return layer;
}

/// A layer's setting in config.json. Gemma 4 lists the exceptions, or has a second key for its layers of full
/// attention.
Metadata of_json_layer(const Settings& settings, std::string_view key, uint32_t layer, const Metadata& global) {
  const Metadata exceptions = settings.json("per_layer_config");
  limit::require_at_most(exceptions, max_layers, "layers");
  for (size_t index = 0; index < exceptions.size(); ++index) {
    if (layer_named_by(exceptions, index) == layer && exceptions.at(index)[key]) return exceptions.at(index)[key];
  }
  return global && !exceptions ? global : settings.json(key);
}

void read_heads(const Settings& settings, uint32_t index, const Configuration& config, LayerConfiguration& layer) {
  Metadata kv_heads = of_layer(settings.gguf("attention.head_count_kv"), index, config);
  Metadata head_size = layer.window != 0 ? settings.gguf("attention.key_length_swa") : Metadata();
  if (!head_size) head_size = settings.gguf("attention.key_length");
  if (!settings.is_gguf()) {
    const auto if_global = [&](std::string_view key) { return layer.window == 0 ? settings.json(key) : Metadata(); };
    const bool own_heads = settings.json("attention_k_eq_v").boolean_or(false);
    kv_heads = of_json_layer(settings, "num_key_value_heads", index,
                             own_heads ? if_global("num_global_key_value_heads") : Metadata());
    head_size = of_json_layer(settings, "head_dim", index, if_global("global_head_dim"));
  }
  layer.kv_heads = size_of(kv_heads, max_heads, config.heads);
  if (config.heads % layer.kv_heads != 0) kv_heads.refuse(format("must divide the {} query heads", config.heads));
  layer.head_size = size_of(head_size, max_head_size, config.width / config.heads);
}

LayerConfiguration read_layer(const Settings& settings, uint32_t index, const Configuration& config) {
  LayerConfiguration layer;
  layer.window = read_window(settings, index, config);
  const Metadata recurrence = settings.find({"attention.recurrent_layers", "full_attention_interval"},
                                            {"layer_types", "full_attention_interval"});
  layer.recurrent = settings.architecture().recurrent && is_of_type("linear_attention", recurrence, index, config);
  if (!layer.recurrent) read_heads(settings, index, config, layer);
  const Metadata sharing = settings.find({"attention.shared_kv_layers"}, {"num_kv_shared_layers"});
  layer.shares_cache = index >= config.layers - count_of(sharing, config.layers);

  const Metadata hidden = settings.find({"feed_forward_length"}, {"intermediate_size", "n_inner"});
  const uint32_t usual =
      std::max(settings.architecture().feed_forward_ratio * config.width, config.experts.feed_forward);
  layer.feed_forward = size_of(of_layer(hidden, index, config), max_width, usual);
  if (layer.shares_cache && settings.json("use_double_wide_mlp").boolean_or(false)) layer.feed_forward *= 2;
  return layer;
}

ExpertConfiguration read_experts(const Settings& settings) {
  const Metadata count = settings.find({"expert_count"}, {"num_experts", "num_local_experts"});
  ExpertConfiguration experts = {.count = count_of(count, max_experts)};
  if (experts.count == 0) return experts;
  if (!settings.architecture().experts)
    count.refuse("makes this a mixture of experts, which this architecture does not support");
  experts.feed_forward =
      size_of(settings.find({"expert_feed_forward_length"},
                            {"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"}),
              max_width);
  experts.shared_feed_forward =
      count_of(settings.find({"expert_shared_feed_forward_length"}, {"shared_expert_intermediate_size"}), max_width);
  experts.routing.top_k =
      size_of(settings.find({"expert_used_count"}, {"num_experts_per_tok", "top_k_experts"}), experts.count);
  experts.routing.normalise = settings.find({"expert_weights_norm"}, {"norm_topk_prob"}).boolean_or(true);
  return experts;
}

DeltaConfiguration read_delta(const Settings& settings) {
  DeltaConfiguration delta;
  kit::op::GatedDelta& op = delta.op;
  op.heads = size_of(settings.find({"ssm.time_step_rank"}, {"linear_num_value_heads"}), max_heads);
  const Metadata key_heads = settings.find({"ssm.group_count"}, {"linear_num_key_heads"});
  op.key_heads = size_of(key_heads, max_heads);
  if (op.heads % op.key_heads != 0) key_heads.refuse(format("must divide the {} value heads", op.heads));
  op.key_size = size_of(settings.find({"ssm.state_size"}, {"linear_key_head_dim"}), max_head_size);
  op.scale = 1 / std::sqrt(static_cast<float>(op.key_size));
  op.tiled = settings.is_gguf() && op.heads != op.key_heads;  // the converter reorders the value heads
  const uint32_t together = settings.is_gguf() ? op.heads : 1;
  delta.value_size =
      settings.find({"ssm.inner_size"}, {"linear_value_head_dim"}).integer_in(together, together * max_head_size) /
      together;
  delta.taps = settings.find({"ssm.conv_kernel"}, {"linear_conv_kernel_dim"}).integer_in(2, max_taps);
  return delta;
}

/// Settings that change the results without changing any tensor's shape, or that explain a mismatch better.
void refuse_unsupported_settings(const Settings& settings) {
  const auto require = [](const Metadata& flag, bool supported) {
    if (flag.boolean_or(supported) != supported) flag.refuse(format("is {}, which is not supported", !supported));
  };
  const auto require_text = [](const Metadata& text, std::string_view supported) {
    if (text.string_or(supported) != supported) text.refuse(format("is '{}', which is not supported", text.string()));
  };
  const bool encoder = settings.architecture().encoder;
  require(settings.find({"attention.causal"}, {"is_causal"}), !encoder);
  if (encoder) require(settings.json("is_decoder"), false);
  if (const Metadata both_ways = settings.json("use_bidirectional_attention");
      both_ways.kind() == Metadata::Kind::string) {
    require_text(both_ways, "vision");
  } else {
    require(both_ways, false);
  }
  require(settings.json("scale_attn_weights"), true);
  require(settings.json("scale_attn_by_inverse_layer_idx"), false);
  require_text(settings.json("position_embedding_type"), "absolute");
  if (const Metadata cap = settings.find({"attn_logit_softcapping"}, {"attn_logit_softcapping"}); cap.real_or(0) != 0) {
    cap.refuse("is not supported");
  }
  const Metadata quantization = settings.files().metadata()["quantization_config"];
  if (const std::string_view method = quantization["quant_method"].string_or("quantised");
      quantization && method != "mxfp4") {
    quantization.refuse(
        format("asks for '{}' weights, which are not supported. Use the float checkpoint or a GGUF file.", method));
  }
}

}  // namespace

Configuration read_configuration(const Settings& settings) {
  refuse_unsupported_settings(settings);
  const Architecture& architecture = settings.architecture();
  Configuration config;
  config.vocabulary = read_vocabulary(settings);
  config.context = size_of(settings.find({"context_length"}, {"max_position_embeddings", "n_positions"}), max_context);
  config.layers = size_of(settings.find({"block_count"}, {"num_hidden_layers", "n_layer"}), max_layers);
  config.draft_layers = count_of(settings.gguf("nextn_predict_layers"), std::min(config.layers - 1, max_draft_layers));
  config.layers -= config.draft_layers;
  config.width = size_of(settings.find({"embedding_length"}, {"hidden_size", "n_embd"}), max_width);
  config.heads = size_of(settings.find({"attention.head_count"}, {"num_attention_heads", "n_head"}), max_heads);
  config.per_layer_width =
      count_of(settings.find({"embedding_length_per_layer_input"}, {"hidden_size_per_layer_input"}), max_head_size);

  const Metadata epsilon = settings.find({"attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"},
                                         {"rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps"});
  config.epsilon = real_in(epsilon, 0, 1);
  const Metadata cap = settings.find({"final_logit_softcapping"}, {"final_logit_softcapping"});
  config.logit_cap = cap.real_or(0) == 0 ? 0 : real_in(cap, 1e-3, 1e6);
  const Metadata activation = settings.find({}, {"hidden_activation", "hidden_act", "activation_function"});
  config.activation = activation ? read_activation(activation) : architecture.activation;
  config.pooling = read_pooling(settings);
  config.experts = read_experts(settings);
  if (architecture.recurrent) config.delta = read_delta(settings);
  for (uint32_t layer = 0; layer < config.layers; ++layer) config.layer.push_back(read_layer(settings, layer, config));
  return config;
}

}  // namespace engine::models
