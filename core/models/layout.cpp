#include "core/models/layout.hpp"

namespace engine::models {
namespace {

constexpr std::string_view decoder_prefixes[] = {"model.", "model.language_model.", "language_model.model.",
                                                 "language_model."};
constexpr std::string_view decoder_unused[] = {".rotary_emb.inv_freq", "audio_tower.",  "embed_audio.",
                                               "embed_vision.",        "mtp.",          "multi_modal_projector.",
                                               "vision_embedder.",     "vision_tower.", "visual."};

constexpr ModuleName llama_modules[] = {
    {"token_embd", "embed_tokens"},
    {"blk.#.attn_norm", "layers.#.input_layernorm"},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj"},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm"},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj"},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj"},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.gate"},
    {"blk.#.ffn_gate_up_exps", "layers.#.mlp.experts.gate_up_proj"},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.*.gate_proj"},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.*.up_proj"},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj"},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.*.down_proj"},
    {"output_norm", "norm"},
    {"output", "lm_head"},
};

constexpr ModuleName qwen35_modules[] = {
    {"blk.#.attn_qkv", "layers.#.linear_attn.in_proj_qkv"},
    {"blk.#.attn_gate", "layers.#.linear_attn.in_proj_z"},
    {"blk.#.ssm_beta", "layers.#.linear_attn.in_proj_b"},
    {"blk.#.ssm_alpha", "layers.#.linear_attn.in_proj_a"},
    {"blk.#.ssm_conv1d", "layers.#.linear_attn.conv1d"},
    {"blk.#.ssm_a", "layers.#.linear_attn.A_log", Storage::logarithm},
    {"blk.#.ssm_dt", "layers.#.linear_attn.dt"},
    {"blk.#.ssm_norm", "layers.#.linear_attn.norm", Storage::unshifted},
    {"blk.#.ssm_out", "layers.#.linear_attn.out_proj"},
    {"blk.#.ffn_gate_inp_shexp", "layers.#.mlp.shared_expert_gate"},
    {"blk.#.ffn_gate_shexp", "layers.#.mlp.shared_expert.gate_proj"},
    {"blk.#.ffn_up_shexp", "layers.#.mlp.shared_expert.up_proj"},
    {"blk.#.ffn_down_shexp", "layers.#.mlp.shared_expert.down_proj"},
};

constexpr ModuleName gemma_modules[] = {
    {"per_layer_token_embd", "embed_tokens_per_layer"},
    {"per_layer_model_proj", "per_layer_model_projection"},
    {"per_layer_proj_norm", "per_layer_projection_norm"},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm"},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm"},
    {"blk.#.post_ffw_norm_1", "layers.#.post_feedforward_layernorm_1"},
    {"blk.#.pre_ffw_norm_2", "layers.#.pre_feedforward_layernorm_2"},
    {"blk.#.post_ffw_norm_2", "layers.#.post_feedforward_layernorm_2"},
    {"blk.#.ffn_gate_inp", "layers.#.router.proj"},
    {"blk.#.ffn_gate_inp.scale", "layers.#.router.scale"},
    {"blk.#.ffn_down_exps.scale", "layers.#.router.per_expert_scale"},
    {"blk.#.ffn_gate_up_exps", "layers.#.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "layers.#.experts.down_proj"},
    {"blk.#.inp_gate", "layers.#.per_layer_input_gate"},
    {"blk.#.proj", "layers.#.per_layer_projection"},
    {"blk.#.post_norm", "layers.#.post_per_layer_input_norm"},
    {"blk.#.layer_output_scale", "layers.#.layer_scalar"},
};

constexpr ModuleName gpt_oss_modules[] = {
    {"blk.#.attn_sinks", "layers.#.self_attn.sinks"},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.router"},
    {"blk.#.ffn_gate_up_exps", "layers.#.mlp.experts.gate_up_proj", Storage::transposed},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj", Storage::transposed},
};

constexpr std::string_view gpt2_prefixes[] = {"transformer."};
constexpr std::string_view gpt2_unused[] = {".attn.bias", ".attn.masked_bias"};
constexpr ModuleName gpt2_modules[] = {
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"blk.#.attn_norm", "h.#.ln_1"},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", Storage::transposed},
    {"blk.#.attn_output", "h.#.attn.c_proj", Storage::transposed},
    {"blk.#.ffn_norm", "h.#.ln_2"},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", Storage::transposed},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", Storage::transposed},
    {"output_norm", "ln_f"},
    {"output", "lm_head"},
};

constexpr std::string_view bert_prefixes[] = {"bert."};
constexpr std::string_view bert_unused[] = {"embeddings.position_ids", "cls.predictions.", "cls.seq_relationship."};
constexpr ModuleName bert_modules[] = {
    {"token_embd", "embeddings.word_embeddings"},
    {"position_embd", "embeddings.position_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"token_embd_norm", "embeddings.LayerNorm"},
    {"blk.#.attn_q", "encoder.layer.#.attention.self.query"},
    {"blk.#.attn_k", "encoder.layer.#.attention.self.key"},
    {"blk.#.attn_v", "encoder.layer.#.attention.self.value"},
    {"blk.#.attn_output", "encoder.layer.#.attention.output.dense"},
    {"blk.#.attn_output_norm", "encoder.layer.#.attention.output.LayerNorm"},
    {"blk.#.ffn_up", "encoder.layer.#.intermediate.dense"},
    {"blk.#.ffn_down", "encoder.layer.#.output.dense"},
    {"blk.#.layer_output_norm", "encoder.layer.#.output.LayerNorm"},
    {"cls", "pooler.dense"},
    {"cls.output", "classifier"},
};

}  // namespace

constexpr Layout llama_layout = {decoder_prefixes, llama_modules, decoder_unused};
constexpr Layout qwen35_layout = {decoder_prefixes, qwen35_modules, decoder_unused, &llama_layout, true};
constexpr Layout gemma3_layout = {decoder_prefixes, gemma_modules, decoder_unused, &llama_layout, true};
constexpr Layout gemma4_layout = {decoder_prefixes, gemma_modules, decoder_unused, &llama_layout};
constexpr Layout gpt_oss_layout = {decoder_prefixes, gpt_oss_modules, decoder_unused, &llama_layout};
constexpr Layout gpt2_layout = {gpt2_prefixes, gpt2_modules, gpt2_unused};
constexpr Layout bert_layout = {bert_prefixes, bert_modules, bert_unused};

}  // namespace engine::models
