#include "core/models/configuration.hpp"

#include <initializer_list>
#include <utility>

#include "core/base/error.hpp"

namespace engine::models {
namespace {

// Far above any real model, and low enough that no product of sizes overflows.
constexpr uint32_t max_layers = 1U << 10;
constexpr uint32_t max_heads = 1U << 12;
constexpr uint32_t max_head_size = 1U << 12;
constexpr uint32_t max_width = 1U << 20;
constexpr uint32_t max_vocabulary = 1U << 24;
constexpr uint32_t max_context = 1U << 30;

using Keys = std::initializer_list<std::string_view>;

/// The first of a setting's spellings that the files have. If they have none, it is absent under the usual one.
Metadata setting(const ModelFiles& files, Keys gguf_keys, Keys json_keys) {
  const bool gguf = files.format() == ModelFormat::gguf;
  const auto find = [&](std::string_view key) { return gguf ? gguf_setting(files, key) : files.metadata()[key]; };
  const Keys& keys = gguf ? gguf_keys : json_keys;
  for (const std::string_view key : keys) {
    if (Metadata value = find(key)) return value;
  }
  return keys.size() == 0 ? Metadata() : find(*keys.begin());
}

/// A fallback of 0 makes the value required.
uint32_t size_of(const Metadata& value, uint32_t highest, uint32_t fallback = 0) {
  if (!value && fallback >= 1 && fallback <= highest) return fallback;
  return static_cast<uint32_t>(value.integer_in(1, highest));
}

uint32_t read_vocabulary(const ModelFiles& files) {
  if (files.format() != ModelFormat::gguf) return size_of(files.metadata()["vocab_size"], max_vocabulary);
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

/// In config.json a null window means none, and a missing one means transformers' default.
uint32_t read_window(const Metadata& config) {
  if (const Metadata window = config["sliding_window"]) return size_of(window, max_context);
  for (size_t index = 0; index < config.size(); ++index) {
    if (config.key_at(index) == "sliding_window") return 0;
  }
  return 4096;
}

bool layer_slides(const Metadata& config, uint32_t layer, uint32_t layers) {
  const Metadata types = config["layer_types"];
  if (!types) return layer >= config["max_window_layers"].integer_or(28);
  if (types.size() != layers) types.refuse(format("has {} entries for {} layers", types.size(), layers));
  const std::string_view type = types.at(layer).string();
  if (type != "full_attention" && type != "sliding_attention") {
    types.refuse(format("has '{}', which is not supported. Supported: full_attention, sliding_attention.", type));
  }
  return type == "sliding_attention";
}

uint32_t read_layer_window(const ModelFiles& files, WindowRule rule, uint32_t layer, uint32_t layers) {
  if (files.format() == ModelFormat::gguf) {
    const Metadata window = gguf_setting(files, "attention.sliding_window");
    return window ? static_cast<uint32_t>(window.integer_in(0, max_context)) : 0;
  }
  const Metadata& config = files.metadata();
  const bool slides = rule == WindowRule::if_enabled
                          ? config["use_sliding_window"].boolean_or(false) && layer_slides(config, layer, layers)
                          : rule == WindowRule::every_layer;
  return slides ? read_window(config) : 0;
}

/// Settings that change the results without changing any tensor's shape, or that explain a mismatch better.
void refuse_unsupported_settings(const ModelFiles& files) {
  const auto require = [](const Metadata& flag, bool supported) {
    if (flag.boolean_or(supported) != supported) flag.refuse(format("is {}, which is not supported", !supported));
  };
  require(setting(files, {"attention.causal"}, {"is_causal"}), true);
  require(setting(files, {}, {"use_bidirectional_attention"}), false);
  require(setting(files, {}, {"scale_attn_weights"}), true);
  require(setting(files, {}, {"scale_attn_by_inverse_layer_idx"}), false);
  if (const Metadata experts = setting(files, {"expert_count"}, {}); experts.integer_or(0) > 0) {
    experts.refuse("makes this a mixture of experts, which is not supported");
  }
  if (const Metadata quantization = setting(files, {}, {"quantization_config"})) {
    quantization.refuse(
        format("asks for '{}' weights, which are not supported. Use the float checkpoint or a GGUF file.",
               quantization["quant_method"].string_or("quantised")));
  }
}

}  // namespace

Metadata gguf_setting(const ModelFiles& files, std::string_view key) {
  return files.metadata()[format("{}.{}", files.metadata()["general.architecture"].string(), key)];
}

float real_in(const Metadata& value, double lowest, double highest) {
  const double real = value.real();
  const bool within = real >= lowest && real <= highest;  // false for NaN
  if (!within) value.refuse(format("is {}, but must be from {} to {}", real, lowest, highest));
  return static_cast<float>(real);
}

Configuration read_configuration(const ModelFiles& files, const Architecture& architecture) {
  refuse_unsupported_settings(files);
  Configuration config;
  config.vocabulary = read_vocabulary(files);
  config.context = size_of(setting(files, {"context_length"}, {"max_position_embeddings", "n_positions"}), max_context);
  config.layers = size_of(setting(files, {"block_count"}, {"num_hidden_layers", "n_layer"}), max_layers);
  config.width = size_of(setting(files, {"embedding_length"}, {"hidden_size", "n_embd"}), max_width);
  config.feed_forward = size_of(setting(files, {"feed_forward_length"}, {"intermediate_size", "n_inner"}), max_width,
                                architecture.feed_forward_ratio * config.width);

  config.heads = size_of(setting(files, {"attention.head_count"}, {"num_attention_heads", "n_head"}), max_heads);
  const Metadata kv_heads = setting(files, {"attention.head_count_kv"}, {"num_key_value_heads"});
  config.kv_heads = size_of(kv_heads, max_heads, config.heads);
  if (config.heads % config.kv_heads != 0) kv_heads.refuse(format("must divide the {} query heads", config.heads));
  config.head_size =
      size_of(setting(files, {"attention.key_length"}, {"head_dim"}), max_head_size, config.width / config.heads);

  const Metadata epsilon = setting(files, {"attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"},
                                   {"rms_norm_eps", "layer_norm_epsilon"});
  config.epsilon = real_in(epsilon, 0, 1);
  const Metadata activation = setting(files, {}, {"hidden_act", "activation_function"});
  config.activation = activation ? read_activation(activation) : architecture.activation;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    config.windows.push_back(read_layer_window(files, architecture.window_rule, layer, config.layers));
  }
  return config;
}

}  // namespace engine::models
