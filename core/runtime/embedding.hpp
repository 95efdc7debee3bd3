// Embeddings and reranking. Both calls block, and need a scheduler that has nothing else to do.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/loaded_model.hpp"

namespace engine {

struct Embeddings {
  std::vector<std::vector<float>> vectors;  ///< of unit length, one for each input
  size_t tokens = 0;                        ///< in all inputs
};

/// The inputs have their special tokens, as Tokenizer::encode gives them. Throws bad_input, before it computes any, if
/// the model does not embed or an input is empty or longer than the context.
Embeddings embed(LoadedModel& model, const std::vector<std::vector<Token>>& inputs);

struct Relevance {
  std::vector<float> scores;  ///< the model's own logits, one for each document; higher is more relevant
  size_t tokens = 0;          ///< in all pairs
};

/// Throws bad_input if the model does not rerank or a pair is longer than the context.
Relevance rerank(LoadedModel& model, std::string_view query, const std::vector<std::string>& documents);

/// Throws bad_input, and says what the model is for, unless it is for this task.
void require_task(const LanguageModel& model, Task task);

}  // namespace engine
