// What an architecture is written in: weights by their role, and ops that add themselves to a graph.
#pragma once

#include <engine/kit/builder.hpp>
#include <map>
#include <memory>
#include <optional>

#include "core/models/architecture.hpp"
#include "core/models/checkpoint.hpp"
#include "core/models/configuration.hpp"
#include "core/models/language_model.hpp"

namespace engine::models {

/// A value of the graph that is being built.
struct Value {
  Network* network = nullptr;
  kit::ValueId id = kit::none;
};

/// A module of the checkpoint and the shape that it must have. It is looked up only once an op uses it.
struct Weight {
  /// Files may keep a matrix as some rows of a larger one.
  struct Fused {
    std::string_view module;
    int64_t rows = 0;
    int64_t first_row = 0;
  };

  std::string_view module;
  uint32_t layer = 0;
  Shape shape;
  std::optional<Fused> fused;
};

struct LayerWeights {
  Weight attention_norm, query, key, value, query_norm, key_norm, output;
  Weight feed_forward_norm, gate, up, down;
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

  Value tokens() const { return tokens_; }
  Value positions() const { return positions_; }
  Rotation rotation();

  Weight token_table() const;
  Weight position_table();
  LayerWeights layer(uint32_t index) const;
  Weight output_norm() const;
  /// The token table, if the model ties the two.
  Weight output();

  /// The finished model, but for its name and sampling defaults. Throws bad_input if a weight went unused.
  LanguageModel finish(Value logits) &&;

  // For the ops.
  size_t width_of(Value value) const { return builder_.value(value.id).width(); }
  Value add(kit::Node node);
  Value constant(const Weight& weight);
  /// `none` if the module has no bias.
  Value bias(const Weight& weight);
  uint32_t add_cache(uint32_t window);

 private:
  Value load(const Weight& weight, std::string_view part, const Shape& shape);
  bool is_fused(const Weight& weight) const;

  ModelFiles files_;
  const Architecture& architecture_;
  Configuration config_;
  Checkpoint checkpoint_;
  std::shared_ptr<MappedWeights> weights_;
  LanguageModel model_;
  kit::ProgramBuilder builder_{model_.graph};
  Value tokens_{this, builder_.input({kit::Type::i32, kit::Axis::tokens})};
  Value positions_{this, builder_.input({kit::Type::i32, kit::Axis::tokens})};
  std::map<std::string, Value> loaded_;
};

Value embed(const Weight& table, Value ids);
/// Keeps only the rows whose logits are wanted.
Value select_rows(Value x);
/// Adds the module's bias if it has one.
Value linear(Value x, const Weight& weight);
/// Over each run of a row that is as long as the weight.
Value rms_norm(Value x, const Weight& weight, float epsilon);
Value layer_norm(Value x, const Weight& weight, float epsilon);
Value activate(Value x, kit::Function function);
Value glu(Value gate, Value up, kit::Function function);
Value rope(Value x, const Rotation& rotation);
/// Causal and scaled by 1 / sqrt(head size), with a cache of its own. A window of 0 sets no limit.
Value attention(Value query, Value key, Value value, uint32_t window = 0);
Value operator+(Value a, Value b);

}  // namespace engine::models
