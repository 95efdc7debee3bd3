#pragma once

#include <cstdint>
#include <engine/kit/model.hpp>
#include <engine/kit/weights.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/formats/model_files.hpp"

namespace engine {

/// What the model's makers recommend. A setting that they do not give is empty.
struct SamplingDefaults {
  std::optional<float> temperature;
  std::optional<uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

enum class Task { generate, embed, rerank };

/// A model as a backend takes it, with what the runtime needs to know.
struct LanguageModel {
  /// One program. Its inputs are the token ids, their positions and, for an encoder, their types, all [tokens] in I32.
  /// Its output is the logits, [wanted, vocabulary_size], or else vectors (not normalised) or scores: [wanted, n], of
  /// which a sequence's last row counts, or [sequences, n], for which a step must hold each sequence whole.
  kit::Model graph;
  /// Keeps the files mapped.
  std::shared_ptr<kit::Weights> weights;

  Task task = Task::generate;
  std::string name;
  std::string architecture;      ///< as the files call it
  uint32_t vocabulary_size = 0;  ///< of the logits, which may be padded beyond the tokenizer's
  uint32_t trained_context = 0;
  bool context_is_hard_limit = false;  ///< positions are a learned table, so that there are none beyond it
  std::vector<uint32_t> pool_windows;  ///< for each of the graph's pools, how far back it attends; 0 for no limit
  uint64_t weight_bytes = 0;
  uint64_t bytes_per_token = 0;  ///< of the weights that decoding one token reads
  SamplingDefaults sampling;
};

/// Reads next to no weights. Throws bad_input if the model is unsupported or its tensors do not fit its configuration.
LanguageModel build_language_model(const ModelFiles& files);

/// Sets weight_bytes and bytes_per_token from the graph.
void count_bytes(LanguageModel& model);

}  // namespace engine
