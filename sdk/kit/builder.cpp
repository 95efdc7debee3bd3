#include <engine/kit/builder.hpp>
#include <utility>

#include "require.hpp"
#include "shapes.hpp"

namespace engine::kit {

ProgramBuilder::ProgramBuilder(Model& model) : model_(&model), index_(static_cast<uint32_t>(model.programs.size())) {
  model.programs.emplace_back();
}

ValueId ProgramBuilder::append(Value value) {
  check_dimensions(value.dimensions);
  std::vector<Value>& values = model_->programs[index_].values;
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId ProgramBuilder::input(const Value& shape) {
  const ValueId id = append({shape.type, shape.axis, shape.dimensions});
  model_->programs[index_].inputs.push_back(id);
  return id;
}

void ProgramBuilder::output(ValueId value) { model_->programs[index_].outputs.push_back(value); }

ValueId ProgramBuilder::constant(uint32_t index) {
  require_below("a constant's index", index, model_->constants.size());
  constant_values_.resize(model_->constants.size(), none);
  ValueId& id = constant_values_[index];
  if (id == none) id = append({Type::f32, Axis::fixed, model_->constants[index].dimensions, index});
  return id;
}

ValueId ProgramBuilder::constant(Constant constant) {
  model_->constants.push_back(std::move(constant));
  return this->constant(static_cast<uint32_t>(model_->constants.size() - 1));
}

ValueId ProgramBuilder::add(Node node, const std::vector<int64_t>& dimensions) {
  while (!node.inputs.empty() && node.inputs.back() == none) node.inputs.pop_back();
  node.outputs.clear();
  for (Value& output : infer_outputs(*model_, model_->programs[index_], node, dimensions)) {
    node.outputs.push_back(append(std::move(output)));
  }
  model_->programs[index_].nodes.push_back(std::move(node));
  return last_outputs().front();
}

ValueId ProgramBuilder::add(Op op, std::vector<ValueId> inputs, const std::vector<int64_t>& dimensions) {
  return add(Node{std::move(op), std::move(inputs), {}}, dimensions);
}

}  // namespace engine::kit
