#pragma once

#include <engine/kit/model.hpp>
#include <vector>

namespace engine::kit {

/// Appends a program to a model and fills it node by node, working out each output's shape. A node that does not fit
/// its op throws `invalid_argument`. The model must outlive the builder.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Model& model);

  ValueId input(const Value& shape);
  void output(ValueId value);

  /// The value of one of the model's constants; the same one each time.
  ValueId constant(uint32_t index);
  /// Adds a constant to the model.
  ValueId constant(Constant constant);

  /// Adds a node that has no outputs yet, and returns its first output. Slice, reshape and random take the output's
  /// dimensions (those after the varying axis); the other ops need none.
  ValueId add(Node node, const std::vector<int64_t>& dimensions = {});
  ValueId add(Op op, std::vector<ValueId> inputs, const std::vector<int64_t>& dimensions = {});
  /// Every output of the node that was added last.
  const std::vector<ValueId>& last_outputs() const { return model_->programs[index_].nodes.back().outputs; }

  const Value& value(ValueId id) const { return model_->programs[index_].values.at(id); }
  uint32_t index() const { return index_; }

 private:
  ValueId append(Value value);

  Model* model_;
  uint32_t index_;
  std::vector<ValueId> constant_values_;
};

}  // namespace engine::kit
