// Building a graph of one's own.
#include "core/library/graph.hpp"

#include <engine/kit/attributes.hpp>
#include <engine/kit/encodings.hpp>

#include "core/base/format.hpp"

namespace engine::library {
namespace {

std::vector<int64_t> read_dimensions(const int64_t (&dimensions)[ENGINE_MAX_RANK], uint32_t rank) {
  kit::require_at_most("a rank", rank, ENGINE_MAX_RANK);
  return {dimensions, dimensions + rank};
}

kit::Value read_shape(const EngineValue& given) {
  kit::require(given.type == ENGINE_TYPE_F32 || given.type == ENGINE_TYPE_I32, "an input's type is unknown");
  kit::require(given.axis >= ENGINE_AXIS_NONE && given.axis <= ENGINE_AXIS_SEQUENCES, "an input's axis is unknown");
  return {kit::Type{given.type}, kit::Axis{given.axis}, read_dimensions(given.dimensions, given.rank)};
}

kit::ValueId add_constant(EngineGraph& graph, const EngineConstant& given, const void* data, uint64_t bytes) {
  kit::Constant constant{format("value {}", graph.model.programs.front().values.size()),
                         read_text(given.encoding, "a constant's encoding"),
                         read_dimensions(given.dimensions, given.rank)};
  const kit::Encoding* encoding = kit::find_encoding(constant.encoding);
  if (encoding == nullptr) throw kit::Error(ENGINE_REASON_UNSUPPORTED, "unknown encoding '" + constant.encoding + "'");
  kit::validate(kit::Model{.constants = {constant}});
  kit::require_equal("a constant's size in bytes", bytes, constant.rows() * encoding->row_bytes(constant.width()));
  const auto* first = &required(static_cast<const std::byte*>(data), "a constant's data");
  graph.constants.push_back(std::make_shared<kit::Bytes>(first, first + bytes));
  return graph.builder.constant(std::move(constant));
}

kit::Op read_op(const EngineOperation& given) {
  const std::string name = read_text(given.op, "the op");
  std::vector<EngineAttribute> attributes = read_all<EngineAttribute>(given.attributes);
  for (EngineAttribute& attribute : attributes) {
    EngineAttribute real = attribute;
    real.kind = ENGINE_ATTRIBUTE_REAL;
    real.real = static_cast<double>(attribute.integer);
    const bool is_integer = attribute.kind == ENGINE_ATTRIBUTE_INTEGER;
    if (is_integer && !std::holds_alternative<kit::op::Unknown>(kit::make_op(name, {&real, 1}))) attribute = real;
  }
  kit::Op op = kit::make_op(name, attributes);
  if (const auto* unknown = std::get_if<kit::op::Unknown>(&op))
    throw kit::Error(ENGINE_REASON_UNSUPPORTED, unknown->why);
  if ((given.flags & ~ENGINE_NODE_FLAG_EXACT) != 0) throw kit::Error(ENGINE_REASON_UNSUPPORTED, "unknown flags");
  return op;
}

// The state that a recurrent op's operands imply. If they imply none, the builder says what is wrong with them.
std::optional<kit::Cache> state_of(const kit::Node& node, const std::vector<kit::Value>& values) {
  const auto width = [&](size_t input) {
    return node.input(input) < values.size() ? static_cast<uint32_t>(values[node.input(input)].width()) : 1U;
  };
  if (std::holds_alternative<kit::op::CausalConv>(node.op)) {
    return kit::Cache{kit::CacheKind::slot, "f32", 0, 1, width(1) - 1, width(0)};
  }
  const auto* delta = std::get_if<kit::op::GatedDelta>(&node.op);
  if (delta == nullptr) return std::nullopt;
  const uint32_t value_size = (width(0) - 2 * delta->key_heads * delta->key_size) / std::max(delta->heads, 1U);
  return kit::Cache{kit::CacheKind::slot, "f32", 0, delta->heads, delta->key_size, value_size};
}

const std::vector<kit::ValueId>& add_operation(EngineGraph& graph, const EngineOperation& given) {
  kit::Node node{.op = read_op(given),
                 .inputs = kit::abi::read_list(given.inputs, given.input_count),
                 .exact = (given.flags & ENGINE_NODE_FLAG_EXACT) != 0};
  const bool takes_shape = std::holds_alternative<kit::op::Slice>(node.op) ||
                           std::holds_alternative<kit::op::Reshape>(node.op) ||
                           std::holds_alternative<kit::op::Random>(node.op);
  kit::require(takes_shape || given.rank == 0, "only slice, reshape and random take the output's dimensions");
  std::vector<kit::Cache>& caches = graph.model.caches;
  const auto cache_count = static_cast<uint32_t>(caches.size());
  if (const auto state = state_of(node, graph.model.programs.front().values)) {
    node.cache = cache_count;
    caches.push_back(*state);
  }
  try {
    graph.builder.add(std::move(node), read_dimensions(given.dimensions, given.rank));
  } catch (const kit::Error&) {
    caches.resize(cache_count);
    throw;
  }
  return graph.builder.last_outputs();
}

template <typename Body>
EngineStatus with_graph(const EngineGraph* graph, EngineError* error, const Body& body) {
  return guard(error, [&] {
    const std::scoped_lock lock(required(graph, "the graph").mutex);
    body();
  });
}

}  // namespace
}  // namespace engine::library

using namespace engine;
using namespace engine::library;

EngineStatus engine_graph_create(EngineGraph** graph, EngineError* error) {
  return produce(graph, error, [] { return new EngineGraph; });
}

void engine_graph_free(EngineGraph* graph) { delete graph; }

EngineStatus engine_graph_input(EngineGraph* graph, const EngineValue* shape, uint32_t* value, EngineError* error) {
  return with_graph(graph, error, [&] {
    uint32_t& id = required(value, "the place for the value");
    id = graph->builder.input(read_shape(read(shape, "the shape")));
  });
}

EngineStatus engine_graph_constant(EngineGraph* graph, const EngineConstant* constant, const void* data, uint64_t bytes,
                                   uint32_t* value, EngineError* error) {
  return with_graph(graph, error, [&] {
    uint32_t& id = required(value, "the place for the value");
    id = add_constant(*graph, read(constant, "the constant"), data, bytes);
  });
}

EngineStatus engine_graph_add(EngineGraph* graph, const EngineOperation* operation, uint32_t* first, uint32_t* count,
                              EngineError* error) {
  return with_graph(graph, error, [&] {
    uint32_t& id = required(first, "the place for the value");
    const std::vector<kit::ValueId>& outputs = add_operation(*graph, read(operation, "the operation"));
    id = outputs.front();
    if (count != nullptr) *count = static_cast<uint32_t>(outputs.size());
  });
}

EngineStatus engine_graph_shape(const EngineGraph* graph, uint32_t value, EngineValue* shape, EngineError* error) {
  return with_graph(graph, error, [&] {
    kit::require_below("the value", value, graph->model.programs.front().values.size());
    const kit::Value& own = graph->builder.value(value);
    EngineValue view{.type = static_cast<int32_t>(own.type),
                     .axis = static_cast<int32_t>(own.axis),
                     .rank = static_cast<uint32_t>(own.dimensions.size()),
                     .constant = own.constant};
    std::ranges::copy(own.dimensions, view.dimensions);
    kit::abi::write(&required(shape, "the shape"), view);
  });
}
