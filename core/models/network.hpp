// What an architecture is written in: weights by their role, and ops that add themselves to a graph.
#pragma once

#include <engine/kit/builder.hpp>
#include <map>
#include <memory>
#include <optional>

#include "core/models/language_model.hpp"
#include "core/models/mapped_weights.hpp"
#include "core/models/weights.hpp"

namespace engine::models {

/// A value of the graph that is being built.
struct Value {
  Network* network = nullptr;
  kit::ValueId id = kit::none;
};

/// All that `rope` needs.
struct Rotation {
  kit::op::Rope op;
  Value positions;
  Value frequencies;
};

class Network {
 public:
  Network(const ModelFiles& files, const Architecture& architecture);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  const Configuration& config() const { return config_; }
  /// For what only one family has.
  const Settings& settings() const { return settings_; }

  Value tokens() const { return tokens_; }
  Value positions() const { return positions_; }
  /// Adds the third input.
  Value token_types() { return {this, builder_.input({kit::Type::i32, kit::Axis::tokens})}; }
  Rotation rotation(uint32_t layer);

  Weight token_table() const;
  Weight position_table();
  /// A matrix with as many rows as the files give it.
  Weight table(std::string_view module, int64_t width) const;
  LayerWeights layer(uint32_t index) const { return layer_weights(config_, index); }
  Weight output_norm() const;

  bool has(const Weight& weight) const;
  /// For a module that the files may hold, though it is not used.
  void skip(const Weight& weight);
  std::vector<float> floats(const Weight& weight) { return source_of(weight, false).floats(); }

  /// From a decoder's last, normalised rows: the logits, or the rows themselves if the model gives embeddings.
  Value head(Value x);
  void set_task(Task task) { model_.task = task; }

  /// The finished model, but for its name and sampling defaults. Throws bad_input if a weight went unused.
  LanguageModel finish(Value output) &&;

  // For the ops.
  size_t width_of(Value value) const { return builder_.value(value.id).width(); }
  Value add(kit::Node node, const Shape& dimensions = {});
  const std::vector<kit::ValueId>& last_outputs() const { return builder_.last_outputs(); }
  Value constant(const Weight& weight) { return load(weight, false); }
  Value constant(const std::string& name, std::vector<float> vector);
  /// `none` if the module has no bias.
  Value bias(const Weight& weight);
  /// A new one, or that which the layer shares.
  uint32_t paged_cache(uint32_t layer);
  uint32_t slot_cache(uint32_t heads, uint32_t rows, uint32_t columns);

 private:
  Value load(const Weight& weight, bool of_bias);
  Source source_of(const Weight& weight, bool of_bias);
  bool is_within_whole(const Weight& weight) const { return !weight.whole.empty() && has(weight.whole.front()); }

  Settings settings_;
  Configuration config_;
  Checkpoint checkpoint_;
  std::shared_ptr<MappedWeights> weights_;
  LanguageModel model_;
  kit::ProgramBuilder builder_{model_.graph};
  Value tokens_{this, builder_.input({kit::Type::i32, kit::Axis::tokens})};
  Value positions_{this, builder_.input({kit::Type::i32, kit::Axis::tokens})};
  std::map<std::string, Value> loaded_;
  std::map<std::pair<uint32_t, bool>, Rotation> rotations_;  ///< by head size, and whether they are the local ones
};

Value embed(const Weight& table, Value ids);
/// Keeps only the rows whose logits are wanted.
Value select_rows(Value x);
Value slice(Value x, uint32_t begin, uint32_t count);
Value pool(Value x, kit::Pooling pooling);
/// Adds the module's bias if it has one.
Value linear(Value x, const Weight& weight);
/// Over each run of a row that is as long as the weight. All norms take the model's epsilon.
Value rms_norm(Value x, const Weight& weight);
Value rms_norm(Value x, Value weight);
/// With no weight.
Value rms_norm(Value x, uint32_t group_size);
Value layer_norm(Value x, const Weight& weight);
Value activate(Value x, kit::Function function);
Value glu(Value gate, Value up, kit::Function function);
/// The hidden rows of a gated block, in the model's activation.
Value gated(Value x, const FeedForwardWeights& weights);
Value feed_forward(Value x, const FeedForwardWeights& weights);
Value rope(Value x, const Rotation& rotation);
Value operator+(Value a, Value b);
/// b may be one column.
Value operator*(Value a, Value b);
Value operator*(Value x, float factor);

struct AttentionOptions {
  float scale = 0;  ///< 0 for 1 / sqrt(head size)
  Value sinks = {};
};

/// With the layer's heads, window and cache. Key and value are empty if it shares another layer's.
Value attention(Value query, Value key, Value value, uint32_t layer, const AttentionOptions& options = {});

struct Routes {
  Value ids;
  Value weights;
};

/// The product with the router is exact, as a small error would change the choice.
Routes route(Value x, const Weight& router, Value scales = {});
Value experts(Value x, const Routes& routes, const FeedForwardWeights& weights, const kit::op::MoeFfn& op);

Value causal_conv(Value x, const Weight& weight, kit::Function function);
Value gated_delta(Value x, Value gates, const Weight& rates, const Weight& biases);

/// Token embeddings times the root of their width. Gemma was trained with that factor rounded to bf16.
Value scaled_embed(const Weight& table, Value ids, uint32_t width);

}  // namespace engine::models
