#pragma once

#include <engine/kit/sampling.hpp>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/runtime/token_filter.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

struct SamplingDefaults;

/// What is added to the logits of some tokens.
using LogitBias = std::vector<std::pair<Token, float>>;

/// As it stands, greedy.
struct SamplingSettings {
  float temperature = 0;
  uint32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;  ///< on every token of the prompt and the answer
  float frequency_penalty = 0;   ///< for each time that a token is in the answer
  float presence_penalty = 0;    ///< on every token of the answer
  uint64_t seed = 0;
  LogitBias logit_bias = {};

  bool has_penalties() const { return repetition_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0; }
};

/// The settings that the user has an opinion on.
struct SamplingChoices {
  std::optional<float> temperature;
  std::optional<uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::optional<uint64_t> seed;
  LogitBias logit_bias;
};

/// The user's choices, else the model's, else ours, with a random seed. Throws bad_input if one is out of range.
SamplingSettings resolve_sampling(const SamplingChoices& user, const SamplingDefaults& model);

/// Describes how one sequence's next token is drawn, whether the device or the host then draws it.
class Sampler {
 public:
  /// `logprobs` asks for the log probability of the chosen token, and of so many of the likeliest.
  Sampler(const SamplingSettings& settings, std::span<const Token> prompt, std::optional<uint32_t> logprobs = {},
          std::shared_ptr<TokenFilter> filter = {});

  /// Whether a row depends on the token before it, so that it cannot be described while that is still being drawn.
  bool needs_each_token() const { return settings_.has_penalties() || filter_; }

  /// For the token at this index of the sequence. It reflects only the tokens accepted so far.
  const kit::SamplingRow& row(uint32_t position);

  void accept(Token token);

 private:
  kit::Adjustment& adjustment(Token token);

  SamplingSettings settings_;
  std::shared_ptr<TokenFilter> filter_;
  kit::SamplingRow row_;
  std::unordered_map<Token, size_t> adjustment_indices_;
  std::unordered_set<Token> in_answer_;
};

}  // namespace engine
