// The rules that tie a model together. Those of each op are in shapes.cpp.
#include <engine/kit/attributes.hpp>
#include <engine/kit/encodings.hpp>

#include "require.hpp"
#include "shapes.hpp"

namespace engine::kit {
namespace {

void check_constant(const Constant& constant) {
  try {
    require(!constant.dimensions.empty(), "it has no dimensions");
    check_dimensions(constant.dimensions);
    const Encoding* encoding = find_encoding(constant.encoding);
    require(encoding == nullptr || constant.width() % encoding->block_size == 0,
            "its rows are not a whole number of its encoding's blocks");
  } catch (const Error& error) {
    refuse("constant '" + constant.name + "': " + error.what());
  }
}

void check_cache(const Model& model, const Cache& cache) {
  check_dimensions({cache.heads, cache.key_size});
  check_dimensions({cache.heads, cache.value_size});
  if (cache.kind == CacheKind::slot) check_dimensions({cache.heads, cache.key_size, cache.value_size});
  if (cache.kind == CacheKind::paged) require_below("a cache's pool", cache.pool, model.pool_count);
}

void check_value(const Model& model, const Value& value) {
  check_dimensions(value.dimensions);
  if (value.constant == none) return;
  require_below("a value's constant", value.constant, model.constants.size());
  require(same_shape(value, {Type::f32, Axis::fixed, model.constants[value.constant].dimensions}),
          "a constant's value must be f32 and have the constant's dimensions");
}

void check_outputs(const Model& model, const Program& program, const Node& node) {
  const size_t count = std::holds_alternative<op::MoeRoute>(node.op) ? 2 : 1;
  require_equal("a node's number of outputs", node.outputs.size(), count);
  const std::vector<Value> expected = infer_outputs(model, program, node, program.values[node.outputs[0]].dimensions);
  for (size_t i = 0; i < count; ++i) {
    const Value& output = program.values[node.outputs[i]];
    if (same_shape(output, expected[i])) continue;
    refuse(describe(model, program, node) + " gives " + describe(expected[i]) + ", not " + describe(output));
  }
}

void check_slot_users(const Model& model, const Program& program) {
  std::vector<bool> used(model.caches.size());
  for (const Node& node : program.nodes) {
    if (node.cache >= used.size() || model.caches[node.cache].kind != CacheKind::slot) continue;
    require(!used[node.cache], "two nodes of a program use one slot cache");
    used[node.cache] = true;
  }
}

void check_program(const Model& model, const Program& program) {
  std::vector<bool> defined;
  for (const Value& value : program.values) {
    check_value(model, value);
    defined.push_back(value.constant != none);
  }
  const auto define = [&](ValueId id) {
    require_below("a value's index", id, defined.size());
    if (defined[id]) refuse("value " + std::to_string(id) + " is defined twice");
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    require_below("a value's index", id, defined.size());
    if (!defined[id]) refuse("value " + std::to_string(id) + " is read before it is defined");
  };
  for (const ValueId id : program.inputs) define(id);
  for (const Node& node : program.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != none) use(id);
    }
    for (const ValueId id : node.outputs) define(id);
    if (!std::holds_alternative<op::Unknown>(node.op)) check_outputs(model, program, node);
  }
  check_slot_users(model, program);
  for (const ValueId id : program.outputs) {
    use(id);
    require(program.values[id].constant == none, "a program's output must not be a constant");
  }
}

}  // namespace

void validate(const Model& model) {
  for (const Constant& constant : model.constants) check_constant(constant);
  for (const Cache& cache : model.caches) check_cache(model, cache);
  for (const Program& program : model.programs) check_program(model, program);
}

}  // namespace engine::kit
