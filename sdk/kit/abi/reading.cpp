#include "reading.hpp"

#include <engine/kit/attributes.hpp>
#include <engine/kit/encodings.hpp>

#include "structs.hpp"

namespace engine::kit::abi {
namespace {

constexpr uint32_t most_pools = 1024;

template <typename Shaped>
std::vector<int64_t> dimensions_of(const Shaped& shaped) {
  require_at_most("a rank", shaped.rank, ENGINE_MAX_RANK);
  return std::vector<int64_t>(shaped.dimensions, shaped.dimensions + shaped.rank);
}

Constant read_constant(const EngineModel& model, uint32_t index) {
  const auto constant = read<EngineConstant>(model.constants, index);
  return {read_text(constant.name), read_text(constant.encoding), dimensions_of(constant)};
}

Cache read_cache(const EngineModel& model, uint32_t index) {
  const auto cache = read<EngineCache>(model.caches, index);
  return {CacheKind{cache.kind}, read_text(cache.element), cache.pool, cache.heads, cache.key_size, cache.value_size};
}

Value read_value(const EngineProgram& program, uint32_t index) {
  const auto value = read<EngineValue>(program.values, index);
  return {Type{value.type}, Axis{value.axis}, dimensions_of(value), value.constant};
}

Node read_node(const EngineProgram& program, uint32_t index) {
  const auto given = read<EngineNode>(program.nodes, index);
  const std::string name = read_text(given.op);
  Node node = {make_op(name, read_all<EngineAttribute>(given.attributes)), read_list(given.inputs, given.input_count),
               read_list(given.outputs, given.output_count), given.cache, (given.flags & ENGINE_NODE_FLAG_EXACT) != 0};
  const uint32_t unknown_flags = given.flags & ~ENGINE_NODE_FLAG_EXACT;
  if (unknown_flags != 0) node.op = op::Unknown{name, "unknown node flags " + std::to_string(unknown_flags)};
  return node;
}

// What the node's values and cache have that this kit does not know, or nothing. Bad indices are left to validation.
std::string unknown_operand(const Model& model, const Program& program, const Node& node) {
  for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id >= program.values.size()) continue;
      const Value& value = program.values[id];
      if (value.type != Type::f32 && value.type != Type::i32) return "unknown type of value";
      if (value.axis < Axis::fixed || value.axis > Axis::sequences) return "unknown varying axis";
      if (value.constant >= model.constants.size()) continue;
      const std::string& encoding = model.constants[value.constant].encoding;
      if (find_encoding(encoding) == nullptr) return "unknown encoding '" + encoding + "'";
    }
  }
  if (node.cache >= model.caches.size()) return {};
  const Cache& cache = model.caches[node.cache];
  if (cache.kind != CacheKind::paged && cache.kind != CacheKind::slot) return "unknown kind of cache";
  const bool known =
      cache.element == "f32" || cache.element == "f16" || (cache.element == "q8" && cache.kind == CacheKind::paged);
  if (!known) return "unknown cache element '" + cache.element + "'";
  return {};
}

void finish(Model& model) {
  require_at_most("the number of pools", model.pool_count, most_pools);
  for (Program& program : model.programs) {
    for (Node& node : program.nodes) {
      const std::string why = unknown_operand(model, program, node);
      if (!why.empty()) node.op = op::Unknown{name_of(node.op), why};
    }
  }
  validate(model);
}

Sequence read_sequence(const EngineSequence& given, const Model& model, const Limits& limits) {
  // Checked before the tables are read, since it sets their length.
  const uint64_t length = uint64_t{given.past} + given.tokens;
  require_at_most("a sequence's length", length, limits.context);
  require(model.pool_count == 0 || given.page_tables != nullptr, "a sequence has no page tables");
  Sequence sequence = {given.tokens, given.past, {}, given.source_slot, given.destination_slot};
  for (uint32_t pool = 0; pool < model.pool_count; ++pool) {
    sequence.page_tables.push_back(
        read_list(given.page_tables[pool], (length + limits.page_size - 1) / limits.page_size));
  }
  return sequence;
}

Sampling read_sampling(const EngineSampling& given, const Program& program) {
  require_below("the sampled output", given.output, program.outputs.size());
  const size_t vocabulary = program.values[program.outputs[given.output]].width();
  Sampling sampling = {given.output, {}, given.fed_input};
  for (size_t i = 0; i < given.rows.count; ++i) {
    sampling.rows.push_back(read_sampling_row(read<EngineSamplingRow>(given.rows, i), vocabulary));
  }
  return sampling;
}

}  // namespace

Model read_model(const EngineModel* foreign) {
  const EngineModel given = read(foreign);
  Model model;
  model.pool_count = given.pool_count;
  for (uint32_t i = 0; i < given.constants.count; ++i) model.constants.push_back(read_constant(given, i));
  for (uint32_t i = 0; i < given.caches.count; ++i) model.caches.push_back(read_cache(given, i));
  for (const EngineProgram& source : read_all<EngineProgram>(given.programs)) {
    Program& program = model.programs.emplace_back();
    for (uint32_t i = 0; i < source.values.count; ++i) program.values.push_back(read_value(source, i));
    for (uint32_t i = 0; i < source.nodes.count; ++i) program.nodes.push_back(read_node(source, i));
    program.inputs = read_list(source.inputs, source.input_count);
    program.outputs = read_list(source.outputs, source.output_count);
  }
  finish(model);
  return model;
}

Model read_single_node(const EngineModel* foreign, uint32_t program_index, uint32_t node_index) {
  const EngineModel given = read(foreign);
  const auto source = read<EngineProgram>(given.programs, program_index);
  Model model;
  model.pool_count = given.pool_count;
  Program& program = model.programs.emplace_back();
  Node& node = program.nodes.emplace_back(read_node(source, node_index));
  const auto bring = [&](ValueId& id) {
    Value& value = program.values.emplace_back(read_value(source, id));
    id = static_cast<ValueId>(program.values.size() - 1);
    if (value.constant == none) return;
    model.constants.push_back(read_constant(given, value.constant));
    value.constant = static_cast<uint32_t>(model.constants.size() - 1);
  };
  for (ValueId& id : node.inputs) {
    if (id == none) continue;
    bring(id);
    if (program.values[id].constant == none) program.inputs.push_back(id);
  }
  for (ValueId& id : node.outputs) bring(id);
  program.outputs = node.outputs;
  if (node.cache != none) {
    model.caches.push_back(read_cache(given, node.cache));
    node.cache = 0;
  }
  finish(model);
  return model;
}

Limits read_limits(const EngineLimits* foreign) {
  const EngineLimits given = read(foreign);
  return {{given.tokens, given.wanted, given.sequences}, given.context, given.page_size};
}

SamplingRow read_sampling_row(const EngineSamplingRow& given, size_t vocabulary) {
  SamplingRow row = {given.temperature, given.top_k, given.top_p,   given.min_p,
                     given.logprobs,    given.seed,  given.position};
  for (const EngineAdjustment& adjustment : read_all<EngineAdjustment>(given.adjustments)) {
    row.adjustments.push_back({adjustment.token, adjustment.factor, adjustment.offset});
  }
  if (given.mask != nullptr) row.mask = read_list(given.mask, (vocabulary + 31) / 32);
  return row;
}

Step read_step(const EngineStep* foreign, const EngineSampling* sampling, const Model& model, const Limits& limits) {
  const EngineStep given = read(foreign);
  require_below("the step's program", given.program, model.programs.size());
  Step step;
  step.program = given.program;
  for (const EngineSequence& sequence : read_all<EngineSequence>(given.sequences)) {
    step.sequences.push_back(read_sequence(sequence, model, limits));
  }
  for (const EngineCopy& copy : read_all<EngineCopy>(given.copies)) {
    step.copies.push_back({copy.pool, copy.source, copy.destination});
  }
  for (const EngineBuffer& buffer : read_all<EngineBuffer>(given.inputs)) {
    require(buffer.data != nullptr || buffer.bytes == 0, "an input has no data");
    const auto* first = static_cast<const std::byte*>(buffer.data);
    step.inputs.emplace_back(first, first + buffer.bytes);
  }
  step.wanted = read_list(given.wanted, given.wanted_count);
  if (sampling != nullptr) step.sampling = read_sampling(read(sampling), model.programs[step.program]);
  return step;
}

}  // namespace engine::kit::abi
