#pragma once

#include <cstdint>
#include <engine/kit/ops.hpp>
#include <optional>
#include <vector>

#include "core/models/settings.hpp"

namespace engine::models {

struct LayerConfiguration {
  uint32_t feed_forward = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t window = 0;  ///< 0 for no limit
  bool recurrent = false;
  bool shares_cache = false;  ///< reads the keys and values of the last layer of its kind that has its own
};

struct ExpertConfiguration {
  uint32_t count = 0;  ///< 0 in a dense model
  uint32_t feed_forward = 0;
  uint32_t shared_feed_forward = 0;
  kit::op::MoeRoute routing;
};

struct DeltaConfiguration {
  kit::op::GatedDelta op;
  uint32_t value_size = 0;
  uint32_t taps = 0;
};

/// A model's sizes and settings, whichever format they came from. All are within bounds.
struct Configuration {
  uint32_t vocabulary = 0;
  uint32_t context = 0;
  uint32_t layers = 0;
  uint32_t draft_layers = 0;  ///< after the others, for predicting further tokens; they are not run
  uint32_t width = 0;
  uint32_t heads = 0;
  uint32_t per_layer_width = 0;  ///< of the embeddings that Gemma 4 feeds into each layer
  float epsilon = 0;
  float logit_cap = 0;  ///< 0 for none
  kit::Function activation = kit::Function::identity;
  std::optional<kit::Pooling> pooling;  ///< if the files say that the model gives embeddings
  std::vector<LayerConfiguration> layer;
  ExpertConfiguration experts;
  DeltaConfiguration delta;
};

/// Throws bad_input for a setting that is missing or out of bounds, or that the architecture would not honour.
Configuration read_configuration(const Settings& settings);

}  // namespace engine::models
