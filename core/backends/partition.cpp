#include "core/backends/partition.hpp"

#include <algorithm>

namespace engine::backends {
namespace {

/// The index in a part of one of the whole model's constants or caches, which is copied there at its first use.
template <typename T>
uint32_t adopt(uint32_t index, const std::vector<T>& whole, std::vector<uint32_t>& adopted, std::vector<T>& own) {
  if (index == kit::none) return kit::none;
  const auto position = static_cast<uint32_t>(std::find(adopted.begin(), adopted.end(), index) - adopted.begin());
  if (position == adopted.size()) {
    adopted.push_back(index);
    own.push_back(whole[index]);
  }
  return position;
}

/// For each value, the last node that reads it. The program's outputs are read after the last node.
std::vector<size_t> last_readers(const kit::Program& program) {
  std::vector<size_t> readers(program.values.size());
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    for (const kit::ValueId input : program.nodes[index].inputs) {
      if (input != kit::none) readers[input] = index;
    }
  }
  for (const kit::ValueId output : program.outputs) readers[output] = program.nodes.size();
  return readers;
}

struct NodeRange {
  size_t begin = 0;
  size_t end = 0;
};

void cut_out(const kit::Model& model, const kit::Program& whole, const std::vector<size_t>& last_reader,
             NodeRange range, Part& part, Segment& segment) {
  kit::Program& piece = part.model.programs.emplace_back();
  std::vector<kit::ValueId> renamed(whole.values.size(), kit::none);
  const auto copy_value = [&](kit::ValueId id) {
    kit::Value& value = piece.values.emplace_back(whole.values[id]);
    value.constant = adopt(value.constant, model.constants, part.constants, part.model.constants);
    renamed[id] = static_cast<kit::ValueId>(piece.values.size() - 1);
  };

  for (size_t index = range.begin; index < range.end; ++index) {
    kit::Node& node = piece.nodes.emplace_back(whole.nodes[index]);
    node.cache = adopt(node.cache, model.caches, part.caches, part.model.caches);
    for (kit::ValueId& input : node.inputs) {
      if (input == kit::none) continue;
      if (renamed[input] == kit::none) {
        copy_value(input);
        if (whole.values[input].constant == kit::none) {
          segment.inputs.push_back(input);
          if (last_reader[input] < range.end) segment.last_read.push_back(input);
          piece.inputs.push_back(renamed[input]);
        }
      }
      input = renamed[input];
    }
    for (kit::ValueId& output : node.outputs) {
      copy_value(output);
      if (last_reader[output] >= range.end) {
        segment.outputs.push_back(output);
        piece.outputs.push_back(renamed[output]);
      }
      output = renamed[output];
    }
  }
}

}  // namespace

bool has_cache(const kit::Model& model, kit::CacheKind kind) {
  return std::ranges::any_of(model.caches, [&](const kit::Cache& cache) { return cache.kind == kind; });
}

Partition partition(const kit::Model& model, const Assignment& assignment, size_t side_count) {
  Partition result{.parts = std::vector<Part>(side_count)};
  for (size_t program = 0; program < model.programs.size(); ++program) {
    const std::vector<size_t>& sides = assignment[program];
    const std::vector<size_t> last_reader = last_readers(model.programs[program]);
    std::vector<Segment>& segments = result.segments.emplace_back();
    for (NodeRange range; range.begin < sides.size(); range.begin = range.end) {
      const size_t side = sides[range.begin];
      while (range.end < sides.size() && sides[range.end] == side) ++range.end;
      Part& part = result.parts.at(side);
      segments.push_back({side, static_cast<uint32_t>(part.model.programs.size())});
      cut_out(model, model.programs[program], last_reader, range, part, segments.back());
    }
  }
  for (Part& part : result.parts) {
    if (has_cache(part.model, kit::CacheKind::paged)) part.model.pool_count = model.pool_count;
  }
  return result;
}

}  // namespace engine::backends
