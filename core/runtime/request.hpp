// What goes into a scheduler, and what comes out.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/runtime/capacity.hpp"
#include "core/runtime/sampler.hpp"

namespace engine {

using RequestId = uint64_t;

struct Request {
  std::vector<Token> prompt;
  uint32_t max_tokens = 1;
  SamplingSettings sampling = {};
  /// Asks for the log probability of each generated token, and of so many of the likeliest: 0 to 20.
  std::optional<uint32_t> logprobs = {};
  std::shared_ptr<TokenFilter> filter = {};
  /// Generates nothing, and gives the model's output for each token of the prompt from this index on. A model that
  /// pools its sequences has one output, which counts as the last token's.
  std::optional<uint32_t> score_from = {};
  /// Where the second text of a pair starts, for a model that takes token types.
  uint32_t second_text = std::numeric_limits<uint32_t>::max();
  uint32_t tokens_per_step = std::numeric_limits<uint32_t>::max();
  bool use_prefix_cache = true;
};

/// Throws bad_input if the request is empty, does not fit the context or has a token outside the vocabulary.
void check_request(const Request& request, const Capacity& capacity);

/// What followed one token of a request.
struct Event {
  RequestId request = 0;
  uint32_t index = 0;  ///< of that token
  Token token = 0;     ///< the next one, if the request generates
  float logprob = 0;   ///< these two if it asks for them
  std::vector<kit::TokenLogprob> top = {};
  std::span<const float> logits = {};  ///< if the request scores
  uint32_t reused_tokens = 0;          ///< of the prompt, that did not have to be computed
  bool non_finite = false;             ///< the logits were NaN or infinite, which ends the request
  bool last = false;
};

/// Throws if the event reports logits that are not finite.
void require_finite(const Event& event);

}  // namespace engine
