// Each weight's role, GGUF name and shape.
#pragma once

#include <vector>

#include "core/models/checkpoint.hpp"
#include "core/models/configuration.hpp"

namespace engine::models {

/// A module of the checkpoint and the shape that it must have. It is looked up only once an op uses it.
struct Weight {
  std::string_view module;
  uint32_t layer = 0;
  Shape shape;
  std::string_view part = "weight";
  /// Files may keep it as `runs` of the rows of a larger one, which is then the one element of `whole`.
  std::vector<Weight> whole = {};
  Runs runs = {};
  /// Or they may keep its rows in several of these.
  std::vector<Weight> pieces = {};

  /// The same, as some rows of `larger`: `count` from `first` on in every `period`. Zeros stand for all its own rows
  /// and all of `larger`'s, in each expert.
  Weight within(const Weight& larger, int64_t first, int64_t count = 0, int64_t period = 0) const;
};

struct FeedForwardWeights {
  Weight gate, up, down;
};

struct LayerWeights {
  Weight attention_norm, query, key, value, query_norm, key_norm, output, post_attention_norm;
  Weight feed_forward_norm, post_feed_forward_norm, router;
  FeedForwardWeights dense, experts;
};

/// `query_copies` is 2 if the queries' matrix also holds a gate for each head.
LayerWeights layer_weights(const Configuration& config, uint32_t layer, int64_t query_copies = 1);

}  // namespace engine::models
