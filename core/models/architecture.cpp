#include "core/models/architecture.hpp"

#include <algorithm>
#include <vector>

#include "core/base/error.hpp"

namespace engine::models {
namespace {

// The defaults are those of transformers' configuration classes, and for GGUF what the converter takes for granted.
constexpr std::string_view qwen_defaults = R"({"sliding_window": 4096, "max_window_layers": 28})";
constexpr std::string_view qwen35_defaults =
    R"({"full_attention_interval": 4, "partial_rotary_factor": 0.25, "head_dim": 256})";
constexpr std::string_view qwen35_gguf_defaults = R"({"full_attention_interval": 4})";

// Of several with one GGUF name, the first reads those files.
constexpr Architecture architectures[] = {
    {.model_type = "bert",
     .gguf_name = "bert",
     .output = bert,
     .layout = &bert_layout,
     .json_defaults = R"({"layer_norm_eps": 1e-12})",
     .activation = kit::Function::gelu,
     .encoder = true},
    {.model_type = "gemma3",
     .gguf_name = "gemma3",
     .output = gemma3,
     .layout = &gemma3_layout,
     .json_defaults = R"({"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
       "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "query_pre_attn_scalar": 256, "sliding_window": 4096,
       "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4, "tie_word_embeddings": true})",
     .gguf_defaults = R"({"attention.sliding_window_pattern": 6})",
     .activation = kit::Function::gelu_tanh,
     .window_rule = WindowRule::by_type,
     .local_rope = true},
    {.model_type = "gemma4",
     .gguf_name = "gemma4",
     .output = gemma4,
     .layout = &gemma4_layout,
     .json_defaults = R"({"head_dim": 256, "global_head_dim": 512, "hidden_size_per_layer_input": 256,
       "sliding_window": 512, "sliding_window_pattern": 6, "tie_word_embeddings": true, "rope_parameters": {
       "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})",
     .activation = kit::Function::gelu_tanh,
     .window_rule = WindowRule::by_type,
     .experts = true,
     .local_rope = true},
    {.model_type = "gemma4_unified",
     .gguf_name = "gemma4",
     .output = gemma4,
     .layout = &gemma4_layout,
     .json_defaults = R"({"head_dim": 256, "global_head_dim": 512, "sliding_window": 1024,
       "sliding_window_pattern": 6, "tie_word_embeddings": true, "rope_parameters": {
       "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})",
     .activation = kit::Function::gelu_tanh,
     .window_rule = WindowRule::by_type,
     .local_rope = true},
    {.model_type = "gpt2",
     .gguf_name = "gpt2",
     .output = gpt2,
     .layout = &gpt2_layout,
     .json_defaults = R"({"tie_word_embeddings": true})",
     .activation = kit::Function::gelu_tanh,
     .feed_forward_ratio = 4},
    {.model_type = "gpt_oss",
     .gguf_name = "gpt-oss",
     .output = gpt_oss,
     .layout = &gpt_oss_layout,
     .json_defaults = R"({"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2, "rope_theta": 150000,
       "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}})",
     .gguf_defaults = R"({"attention.sliding_window_pattern": 2, "rope.scaling.yarn_truncate": false})",
     .window_rule = WindowRule::by_type,
     .experts = true},
    {.model_type = "llama",
     .gguf_name = "llama",
     .output = llama,
     .layout = &llama_layout,
     .gguf_interleaves_rope = true},
    {.model_type = "mistral",
     .gguf_name = "llama",
     .output = llama,
     .layout = &llama_layout,
     .json_defaults = R"({"sliding_window": 4096})",
     .window_rule = WindowRule::every_layer},
    {.model_type = "qwen2",
     .gguf_name = "qwen2",
     .output = llama,
     .layout = &llama_layout,
     .json_defaults = qwen_defaults,
     .window_rule = WindowRule::by_type_if_enabled},
    {.model_type = "qwen3",
     .gguf_name = "qwen3",
     .output = qwen3,
     .layout = &llama_layout,
     .json_defaults = qwen_defaults,
     .window_rule = WindowRule::by_type_if_enabled},
    {.model_type = "qwen3_moe",
     .gguf_name = "qwen3moe",
     .output = qwen3,
     .layout = &llama_layout,
     .json_defaults = R"({"sliding_window": 4096, "norm_topk_prob": false})",
     .window_rule = WindowRule::every_layer_if_enabled,
     .experts = true},
    {.model_type = "qwen3_5",
     .gguf_name = "qwen35",
     .output = qwen35,
     .layout = &qwen35_layout,
     .json_defaults = qwen35_defaults,
     .gguf_defaults = qwen35_gguf_defaults,
     .recurrent = true},
    {.model_type = "qwen3_5_moe",
     .gguf_name = "qwen35moe",
     .output = qwen35,
     .layout = &qwen35_layout,
     .json_defaults = qwen35_defaults,
     .gguf_defaults = qwen35_gguf_defaults,
     .experts = true,
     .recurrent = true},
};

}  // namespace

const Architecture& find_architecture(const ModelFiles& files) {
  const bool gguf = files.format() == ModelFormat::gguf;
  const Metadata key = files.metadata()[gguf ? "general.architecture" : "model_type"];
  std::vector<std::string_view> supported;
  for (const Architecture& architecture : architectures) {
    const std::string_view name = gguf ? architecture.gguf_name : architecture.model_type;
    if (name == key.string() || (!gguf && format("{}_text", name) == key.string())) return architecture;
    if (std::find(supported.begin(), supported.end(), name) == supported.end()) supported.push_back(name);
  }
  key.refuse(format("is '{}', an architecture that is not supported. Supported: {}.", key.string(), join(supported)));
}

}  // namespace engine::models
