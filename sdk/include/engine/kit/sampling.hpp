// Sampling as plugin_sampling.h defines it.
#pragma once

#include <engine/kit/model.hpp>
#include <engine/kit/span.hpp>
#include <vector>

namespace engine::kit {

struct Adjustment {
  uint32_t token = 0;
  float factor = 1;
  float offset = 0;
};

struct SamplingRow {
  float temperature = 0;
  uint32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  uint32_t logprobs = 0;
  uint64_t seed = 0;
  uint64_t position = 0;
  std::vector<Adjustment> adjustments = {};
  std::vector<uint32_t> mask = {};  ///< empty allows all
};

struct Sampling {
  uint32_t output = 0;
  std::vector<SamplingRow> rows = {};
  uint32_t fed_input = none;
};

struct TokenLogprob {
  uint32_t token = 0;
  float logprob = 0;
};

struct Sample {
  uint32_t token = 0;
  bool non_finite = false;
  float logprob = 0;
  std::vector<TokenLogprob> top = {};
};

/// Samples one row on the host. A device's sampler is checked against this one.
Sample sample(Span<const float> logits, const SamplingRow& row);

}  // namespace engine::kit
