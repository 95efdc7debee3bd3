#include "core/models/architecture.hpp"

#include <algorithm>
#include <vector>

#include "core/base/error.hpp"

namespace engine::models {
namespace {

constexpr ModuleName llama_modules[] = {
    {"token_embd", "embed_tokens"},
    {"blk.#.attn_norm", "layers.#.input_layernorm"},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj"},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm"},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj"},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj"},
    {"output_norm", "norm"},
    {"output", "lm_head"},
};
constexpr std::string_view llama_buffers[] = {".rotary_emb.inv_freq"};
constexpr Layout llama_layout{.prefix = "model.", .modules = llama_modules, .buffers = llama_buffers};

constexpr ModuleName gpt2_modules[] = {
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"blk.#.attn_norm", "h.#.ln_1"},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", true},
    {"blk.#.attn_output", "h.#.attn.c_proj", true},
    {"blk.#.ffn_norm", "h.#.ln_2"},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", true},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", true},
    {"output_norm", "ln_f"},
    {"output", "lm_head"},
};
constexpr std::string_view gpt2_buffers[] = {".attn.bias", ".attn.masked_bias"};
constexpr Layout gpt2_layout{
    .prefix = "transformer.", .modules = gpt2_modules, .buffers = gpt2_buffers, .tied_by_default = true};

// Of several with one GGUF name, the first reads those files.
constexpr Architecture architectures[] = {
    {.model_type = "gpt2",
     .gguf_name = "gpt2",
     .logits = gpt2,
     .layout = &gpt2_layout,
     .activation = kit::Function::gelu_tanh,
     .feed_forward_ratio = 4},
    {.model_type = "llama",
     .gguf_name = "llama",
     .logits = llama,
     .layout = &llama_layout,
     .gguf_interleaves_rope = true},
    {.model_type = "mistral",
     .gguf_name = "llama",
     .logits = llama,
     .layout = &llama_layout,
     .window_rule = WindowRule::every_layer},
    {.model_type = "qwen2",
     .gguf_name = "qwen2",
     .logits = llama,
     .layout = &llama_layout,
     .window_rule = WindowRule::if_enabled},
    {.model_type = "qwen3",
     .gguf_name = "qwen3",
     .logits = qwen3,
     .layout = &llama_layout,
     .window_rule = WindowRule::if_enabled},
};

}  // namespace

const Architecture& find_architecture(const ModelFiles& files) {
  const bool gguf = files.format() == ModelFormat::gguf;
  const Metadata key = files.metadata()[gguf ? "general.architecture" : "model_type"];
  std::vector<std::string_view> supported;
  for (const Architecture& architecture : architectures) {
    const std::string_view name = gguf ? architecture.gguf_name : architecture.model_type;
    if (name == key.string()) return architecture;
    if (std::find(supported.begin(), supported.end(), name) == supported.end()) supported.push_back(name);
  }
  key.refuse(format("is '{}', an architecture that is not supported. Supported: {}.", key.string(), join(supported)));
}

}  // namespace engine::models
