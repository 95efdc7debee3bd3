#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <engine/kit/fusion.hpp>
#include <future>

#include "core/base/error.hpp"
#include "core/models/source.hpp"
#include "tests/core/models/reference_run.hpp"
#include "tests/support/files.hpp"

namespace engine::testing {
namespace {

using namespace std::string_literals;

LanguageModel load(const std::filesystem::path& path) { return build_language_model(ModelFiles::open(path)); }

/// A fixture with some text replaced in one of its files.
struct Edit {
  std::string file;
  std::string from;
  std::string to;
};

LanguageModel load_edited(const Edit& edit) {
  const TemporaryFolder folder;
  const std::filesystem::path model = *std::filesystem::path(edit.file).begin();
  std::filesystem::copy(model_fixture(model), folder.path() / model, std::filesystem::copy_options::recursive);
  std::string contents = read_file(model_fixture(edit.file));
  folder.write(edit.file, contents.replace(contents.find(edit.from), edit.from.size(), edit.to));
  return load(folder.path() / model);
}

/// The last of two equal keys counts.
Edit with_settings(const std::string& model, const std::string& settings) {
  return {model + "/config.json", "\n}", ", " + settings + "}"};
}

uint32_t find_constant(const LanguageModel& model, std::string_view name) {
  const auto& constants = model.graph.constants;
  return std::find_if(constants.begin(), constants.end(), [&](const auto& c) { return c.name == name; }) -
         constants.begin();
}

std::vector<float> floats_of(const LanguageModel& model, std::string_view name) {
  return kit::read_floats(*model.weights, model.graph, find_constant(model, name));
}

TEST(Loading, RefusesWhatItCannotRunAndNamesTheCause) {
  const std::pair<Edit, std::string> cases[] = {
      {with_settings("qwen3", R"("model_type": "mamba")"),
       "'mamba', an architecture that is not supported. Supported: bert, gemma3, gemma4, gemma4_unified, gpt2, "
       "gpt_oss, llama, "
       "mistral, qwen2, qwen3, qwen3_moe, qwen3_5, qwen3_5_moe."},
      {{"qwen3.gguf", "qwen3", "mamba"},
       "Supported: bert, gemma3, gemma4, gpt2, gpt-oss, llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe."},
      {with_settings("qwen3", R"("rope_scaling": {"type": "dynamic"})"),
       "'dynamic', a RoPE scaling that is not supported. Supported: default, linear, llama3, proportional, yarn."},
      {{"llama_linear_biased.gguf", "\6\0\0\0\0\0\0\0linear"s, "\6\0\0\0\0\0\0\0spiral"s}, "'spiral', a RoPE scaling"},
      {with_settings("qwen3", R"("rope_scaling": {"type": "linear", "factor": 0})"), "factor is 0"},
      {with_settings("qwen3", R"("partial_rotary_factor": 0.5)"), "partial_rotary_factor must be 1"},
      {with_settings("qwen3", R"("hidden_act": "mish")"), "'mish', an activation"},
      {with_settings("qwen3", R"("quantization_config": {"quant_method": "awq"})"), "'awq' weights"},
      {with_settings("gpt2", R"("scale_attn_by_inverse_layer_idx": true)"), "inverse_layer_idx is true"},
      {with_settings("qwen2_windowed", R"("layer_types": ["full_attention"])"), "1 entries for 2 layers"},
      {{"qwen3/model.safetensors", R"("F16")", R"("I16")"}, "in i16, an encoding that is not supported. Supported: "},
      {with_settings("qwen3", R"("num_attention_heads": 0)"), "num_attention_heads"},
      {with_settings("qwen3", R"("num_hidden_layers": 4000000000)"), "num_hidden_layers"},
      {with_settings("qwen3", R"("num_key_value_heads": 3)"), "must divide the 4 query heads"},
      {with_settings("qwen3", R"("head_dim": 15)"), "RoPE turns pairs"},
      {with_settings("qwen3", R"("rms_norm_eps": -1)"), "rms_norm_eps is -1"},
      {with_settings("qwen3", R"("intermediate_size": 41)"), "has shape [40, 32], but the configuration calls for [41"},
      {with_settings("gpt2", R"("n_positions": 129)"), "wpe.weight has shape [128, 32]"},
      {with_settings("qwen3", R"("tie_word_embeddings": false)"), "lm_head.weight is missing"},
      {with_settings("qwen3", R"("num_hidden_layers": 3)"), "layers.2.input_layernorm.weight is missing"},
      {with_settings("qwen3", R"("num_hidden_layers": 1)"), "layers.1.input_layernorm.weight has no place"},
      {with_settings("qwen3", R"("model_type": "llama")"), "k_norm.weight has no place"},
      {{"qwen2.gguf", "blk.0.attn_k.bias", "blk.0.attn_z.bias"}, "blk.0.attn_z.bias has no place"},
      {{"qwen3/generation_config.json", "0.75", "7.5"}, "top_p is 7.5"},
      {with_settings("qwen3", R"("num_experts": 4)"), "a mixture of experts, which this architecture does not"},
      {with_settings("qwen3", R"("num_kv_shared_layers": 1)"), "cannot share keys and values"},
      {with_settings("qwen3_moe", R"("num_experts_per_tok": 6)"), "num_experts_per_tok"},
      {with_settings("qwen3_moe", R"("moe_intermediate_size": 13)"), "experts.0.gate_proj.weight has shape [12, 32]"},
      {{"qwen3_moe/model.safetensors", "experts.3.up_proj", "experts.7.up_proj"},
       "experts.3.up_proj.weight is missing"},
      {{"qwen3_yarn/config.json", R"("factor")", R"("mscale_all_dim": 1, "factor")"}, "a variant of YaRN"},
      {with_settings("qwen35_moe", R"("linear_num_key_heads": 4)"), "must divide the 6 value heads"},
      {with_settings("qwen35_moe", R"("linear_conv_kernel_dim": 1)"), "linear_conv_kernel_dim"},
      {{"qwen35/config.json", "linear_attention", "mamba"}, "Supported: full_attention, linear_attention."},
      {with_settings("gemma3_text", R"("use_bidirectional_attention": true)"), "attention is true"},
      {with_settings("gemma4_moe", R"("use_bidirectional_attention": "all")"), "attention is 'all'"},
      {with_settings("gemma4_moe", R"("num_kv_shared_layers": 1)"), "layer 1 is to share the keys and values"},
      {with_settings("gpt_oss", R"("num_local_experts": 0)"), "no experts"},
      {with_settings("gpt_oss_mxfp4", R"("intermediate_size": 64)"), "gate_up_proj_scales has shape [4, 64, 1]"},
      {with_settings("bert", R"("position_embedding_type": "relative_key")"), "'relative_key', which is not supported"},
      {with_settings("bert", R"("is_decoder": true)"), "is_decoder is true"},
      {{"bert/1_Pooling/config.json", "mean", "max"}, "Supported for this architecture: mean, cls, lasttoken."},
      {{"bert/modules.json", "models.Transformer", "models.Dense"}, "'sentence_transformers.models.Dense', which"},
      {{"bert/modules.json", "1_Pooling", "../x"}, "must be a folder of the model"},
      {{"bert_reranker/model.safetensors", "pooler.dense.weight", "pooler.dense.wEight"}, "not the pooler"},
      {{"qwen3_embedding/1_Pooling/config.json", "lasttoken", "mean_tokens"}, "this architecture: lasttoken."},
  };
  for (const auto& [edit, message] : cases) {
    try {
      load_edited(edit);
      ADD_FAILURE() << "accepted " << edit.to;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::input);
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

TEST(Loading, BothFormatsGiveTheSameFacts) {
  for (const char* name : {"qwen3", "qwen3.gguf"}) {
    const LanguageModel model = load(model_fixture(name));
    EXPECT_EQ(model.architecture, "qwen3");
    EXPECT_EQ(model.vocabulary_size, 260);
    EXPECT_EQ(model.trained_context, 256);
    EXPECT_FALSE(model.context_is_hard_limit);
    EXPECT_EQ(model.sampling.temperature, 0.5F);
    EXPECT_EQ(model.sampling.top_k, 20);
    EXPECT_EQ(model.sampling.top_p, 0.75F);
    EXPECT_FALSE(model.sampling.min_p);
  }
  EXPECT_EQ(load(model_fixture("qwen3")).sampling.repetition_penalty, 1.25F);
  EXPECT_TRUE(load(model_fixture("gpt2")).context_is_hard_limit);
}

TEST(Loading, AModelThatAsksNotToSampleIsGreedy) {
  const Edit edit{"qwen3/generation_config.json", R"("do_sample": true)", R"("do_sample": false)"};
  EXPECT_EQ(load_edited(edit).sampling.temperature, 0.0F);
}

TEST(Loading, AFolderIsNamedForItselfOrItsRepository) {
  EXPECT_EQ(load(model_fixture("qwen3/")).name, "qwen3");
  const TemporaryFolder cache;
  const auto snapshot = cache.path() / "models--owner--tiny-model/snapshots/0123";
  std::filesystem::create_directories(snapshot);
  std::filesystem::copy(model_fixture("qwen3"), snapshot);
  EXPECT_EQ(load(snapshot).name, "tiny-model");
}

TEST(Loading, LayersShareAPoolOnlyIfTheyShareAWindow) {
  using Windows = std::vector<uint32_t>;
  EXPECT_EQ(load(model_fixture("mistral")).pool_windows, Windows{7});
  EXPECT_EQ(load(model_fixture("mistral_unwindowed")).pool_windows, Windows{0});
  EXPECT_EQ(load_edited({"mistral/config.json", "sliding_window", "other"}).pool_windows, Windows{4096});
  EXPECT_EQ(load_edited(with_settings("qwen2_windowed", R"("layer_types": null)")).pool_windows, (Windows{0, 5}));
  EXPECT_EQ(load_edited(with_settings("qwen2_windowed", R"("use_sliding_window": false)")).pool_windows, Windows{0});
}

TEST(Loading, ATokenReadsOneRowOfATableUnlessItIsTied) {
  const LanguageModel untied = load(model_fixture("llama.gguf"));
  EXPECT_EQ(untied.weight_bytes - untied.bytes_per_token, 259 * 32 * sizeof(float));
  const LanguageModel tied = load(model_fixture("qwen3.gguf"));
  EXPECT_EQ(tied.bytes_per_token, tied.weight_bytes);
  EXPECT_EQ(find_constant(tied, "output.weight"), tied.graph.constants.size());
}

TEST(Loading, ATokenReadsOnlyItsOwnExperts) {
  const LanguageModel model = load(model_fixture("qwen3_moe.gguf"));
  const size_t expert_bytes = 3 * 12 * 32 * sizeof(uint16_t);
  EXPECT_EQ(model.weight_bytes - model.bytes_per_token, 2 * (5 - 2) * expert_bytes);
}

TEST(Loading, YarnExtendsTheContext) {
  EXPECT_EQ(load_edited(with_settings("qwen3_yarn", R"("max_position_embeddings": 64)")).trained_context, 256);
}

TEST(Loading, LayersThatShareACacheAddNone) { EXPECT_EQ(load(model_fixture("gemma4.gguf")).graph.caches.size(), 3); }

TEST(Loading, EveryFamilyFusesIntoFewTasks) {
  // Each is a launch on a GPU. With routed experts a layer takes 5, a dense delta layer 7, and one of Gemma 7 or more.
  const std::pair<const char*, size_t> counts[] = {{"qwen3_moe", 13}, {"qwen35", 23}, {"qwen35_moe", 35},
                                                   {"gemma3", 25},    {"gemma4", 61}, {"gemma4_moe", 27},
                                                   {"gpt_oss", 13}};
  for (const auto& [name, count] : counts) {
    EXPECT_EQ(kit::fuse(load(model_fixture(name)).graph.programs[0], {true, true, true, true}).size(), count) << name;
  }
}

TEST(Loading, AnOutputMatrixOfItsOwnIsUsedEvenIfTheConfigurationTiesIt) {
  const LanguageModel model = load_edited(with_settings("llama", R"("tie_word_embeddings": true)"));
  EXPECT_EQ(floats_of(model, "output.weight"), floats_of(load(model_fixture("llama.gguf")), "output.weight"));
}

TEST(Weights, StoredRowsAreNotCopied) {
  const auto files = ModelFiles::open(model_fixture("gpt2.gguf"));
  const LanguageModel model = build_language_model(files);
  const kit::HeldRows rows(*model.weights, {find_constant(model, "blk.1.attn_k.weight"), 3, 2});
  EXPECT_EQ(rows.data(), &files.tensor("blk.1.attn_qkv.weight").bytes[(32 + 3) * 32 * sizeof(uint16_t)]);
}

TEST(Weights, ThreadsGetAnyRangeOfATransposedMatrixAsTheConverterWroteIt) {
  const LanguageModel folder = load(model_fixture("gpt2"));
  const LanguageModel converted = load(model_fixture("gpt2.gguf"));
  const auto compare = [&](const char* name, bool as_f32) {
    const uint32_t index = find_constant(folder, name);
    const kit::Constant& constant = folder.graph.constants.at(index);
    for (size_t first = 0; first < constant.rows(); ++first) {
      const kit::RowRange rows{index, first, std::min<size_t>(37, constant.rows() - first)};
      const kit::HeldRows actual(*folder.weights, rows, as_f32);
      const kit::HeldRows expected(*converted.weights, rows, as_f32);
      EXPECT_EQ(std::memcmp(actual.data(), expected.data(), rows.count * constant.width() * (as_f32 ? 4 : 2)), 0);
    }
  };
  std::vector<std::future<void>> threads;
  for (const char* name : {"blk.0.attn_v.weight", "blk.0.ffn_up.weight", "blk.1.ffn_down.weight"}) {
    for (const bool as_f32 : {false, true}) threads.push_back(std::async(std::launch::async, compare, name, as_f32));
  }
  for (auto& thread : threads) thread.get();
}

TEST(Weights, AnyRangeOfAssembledRowsIsAsTheConverterWroteIt) {
  const std::pair<std::string, const char*> cases[] = {{"gpt_oss", "blk.0.ffn_up_exps.weight"},
                                                       {"gpt_oss", "blk.1.ffn_down_exps.weight"},
                                                       {"gpt_oss_mxfp4", "blk.1.ffn_gate_exps.weight"},
                                                       {"qwen3_moe", "blk.1.ffn_down_exps.weight"}};
  for (const auto& [model, name] : cases) {
    const LanguageModel folder = load(model_fixture(model));
    const std::vector<float> expected = floats_of(load(model_fixture(model + ".gguf")), name);
    const uint32_t index = find_constant(folder, name);
    const kit::Constant& constant = folder.graph.constants.at(index);
    for (size_t first = 0; first < constant.rows(); ++first) {
      const kit::RowRange rows{index, first, std::min<size_t>(37, constant.rows() - first)};
      const kit::HeldRows actual(*folder.weights, rows, true);
      ASSERT_EQ(std::memcmp(actual.data(), &expected[first * constant.width()], rows.count * constant.width() * 4), 0)
          << model << " " << name << " from row " << first;
    }
  }
}

TEST(Weights, PartsOfDifferentEncodingsAreJoinedInF32) {
  const std::vector<uint16_t> halves = {kit::to_f16(1), kit::to_f16(2), kit::to_f16(3), kit::to_f16(4)};
  const models::Source first = {kit::find_encoding("f16"), 2, 2, {std::as_bytes(std::span(halves))}};
  const models::Source both = models::joined({first, models::from_floats({5, 6, 7, 8}, 2)});
  EXPECT_EQ(models::pick_rows(both, {1, 2, 4}).floats(), (std::vector<float>{3, 4, 5, 6}));
}

TEST(Weights, RowsOutsideAConstantAreRefused) {
  const LanguageModel model = load(model_fixture("qwen3"));
  const uint32_t table = find_constant(model, "token_embd.weight");
  for (const kit::RowRange rows : {kit::RowRange{table, 259, 2}, {table, 2, UINT64_MAX}, {kit::none, 0, 1}}) {
    EXPECT_THROW(model.weights->acquire(rows, false), kit::Error);
  }
}

}  // namespace
}  // namespace engine::testing
