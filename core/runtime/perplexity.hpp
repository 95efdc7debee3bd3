#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/runtime/scheduler.hpp"

namespace engine {

struct LanguageModel;

using Chunk = std::vector<Token>;

/// Cuts a text into at most `most` chunks of `length` tokens. A shorter rest is left over, and where the model uses BOS
/// it takes the place of each chunk's first token. Throws bad_input if there is not even one chunk.
std::vector<Chunk> cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, uint32_t length, size_t most);

struct ScoringOptions {
  uint32_t batch = 1;                 ///< chunks side by side
  std::optional<uint32_t> step = {};  ///< the most tokens of one chunk in a step
  /// Also runs this model through the reference ops, and compares.
  const LanguageModel* reference = nullptr;
  std::function<void(size_t done, size_t total)> progress = {};
};

Workload workload_for(uint32_t chunk_length, const ScoringOptions& options);

struct ReferenceDistance {
  double perplexity = 0;  ///< the reference's own
  double mean_kl = 0;     ///< KL(reference || device), in nats
  double top1_agreement = 0;
  double max_relative_error = 0;  ///< the largest |device - reference| / |reference| of a row of logits, in L2 norms
};

struct Quality {
  size_t scored_tokens = 0;
  double perplexity = 0;
  double standard_error = 0;
  uint64_t logits_hash = 0;  ///< of the bits of every scored row
  std::optional<ReferenceDistance> reference;
};

/// Scores the predictions made in the second half of each chunk, where every token has some context, as llama.cpp
/// does. The scheduler has nothing else to do.
Quality measure_quality(Scheduler& scheduler, std::span<const Chunk> chunks, const ScoringOptions& options);

}  // namespace engine
