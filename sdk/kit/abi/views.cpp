#include <algorithm>
#include <engine/kit/attributes.hpp>
#include <engine/kit/views.hpp>

#include "../require.hpp"

namespace engine::kit {
namespace {

uint32_t count_of(const std::vector<uint32_t>& list) { return static_cast<uint32_t>(list.size()); }

template <typename Shaped>
void set_dimensions(Shaped& shaped, const std::vector<int64_t>& dimensions) {
  require_at_most("a rank", dimensions.size(), ENGINE_MAX_RANK);
  shaped.rank = static_cast<uint32_t>(dimensions.size());
  std::copy(dimensions.begin(), dimensions.end(), shaped.dimensions);
}

ModelView::ProgramParts parts_of(const Program& program) {
  ModelView::ProgramParts parts;
  for (const Value& value : program.values) {
    parts.values.push_back({sizeof(EngineValue), static_cast<int32_t>(value.type), static_cast<int32_t>(value.axis)});
    set_dimensions(parts.values.back(), value.dimensions);
    parts.values.back().constant = value.constant;
  }
  for (const Node& node : program.nodes) {
    parts.attributes.push_back(attributes_of(node.op));
    parts.nodes.push_back({sizeof(EngineNode), node.exact ? ENGINE_NODE_FLAG_EXACT : 0, abi_name_of(node.op),
                           node.inputs.data(), node.outputs.data(), count_of(node.inputs), count_of(node.outputs),
                           array_of(parts.attributes.back()), node.cache});
  }
  return parts;
}

}  // namespace

EngineLimits view_of(const Limits& limits) {
  const Counts& counts = limits.counts;
  return {sizeof(EngineLimits), counts.tokens, counts.wanted, counts.sequences, limits.context, limits.page_size};
}

ModelView::ModelView(const Model& source) {
  for (const Constant& constant : source.constants) {
    constants.push_back({sizeof(EngineConstant), 0, {}, constant.name.c_str(), constant.encoding.c_str()});
    set_dimensions(constants.back(), constant.dimensions);
  }
  for (const Cache& cache : source.caches) {
    caches.push_back({sizeof(EngineCache), static_cast<int32_t>(cache.kind), cache.element.c_str(), cache.pool,
                      cache.heads, cache.key_size, cache.value_size});
  }
  for (const Program& program : source.programs) {
    parts.push_back(parts_of(program));
    programs.push_back({sizeof(EngineProgram), array_of(parts.back().values), array_of(parts.back().nodes),
                        program.inputs.data(), program.outputs.data(), count_of(program.inputs),
                        count_of(program.outputs)});
  }
  model = {sizeof(EngineModel), source.pool_count, array_of(constants), array_of(caches), array_of(programs)};
}

SamplingRowView::SamplingRowView(const SamplingRow& source) {
  for (const Adjustment& adjustment : source.adjustments) {
    adjustments.push_back({sizeof(EngineAdjustment), adjustment.token, adjustment.factor, adjustment.offset});
  }
  row = {sizeof row,      source.temperature, source.top_k,    source.top_p,         source.min_p,
         source.logprobs, source.seed,        source.position, array_of(adjustments)};
  if (!source.mask.empty()) row.mask = source.mask.data();
}

StepView::StepView(const Step& source) {
  for (const Sequence& sequence : source.sequences) {
    std::vector<const uint32_t*>& tables = page_tables.emplace_back();
    for (const std::vector<uint32_t>& table : sequence.page_tables) tables.push_back(table.data());
    sequences.push_back({sizeof(EngineSequence), sequence.tokens, sequence.past, sequence.source_slot,
                         sequence.destination_slot, tables.data()});
  }
  for (const Copy& copy : source.copies) {
    copies.push_back({sizeof(EngineCopy), copy.pool, copy.source, copy.destination});
  }
  for (const Bytes& input : source.inputs) {
    inputs.push_back({sizeof(EngineBuffer), const_cast<std::byte*>(input.data()), input.size()});
  }
  step = {sizeof(EngineStep), source.program,       array_of(sequences),    array_of(copies),
          array_of(inputs),   source.wanted.data(), count_of(source.wanted)};
  if (!source.sampling) return;
  for (const SamplingRow& row : source.sampling->rows) rows.push_back(row_views.emplace_back(row).row);
  sampling = {sizeof(EngineSampling), source.sampling->output, array_of(rows), source.sampling->fed_input};
}

}  // namespace engine::kit
