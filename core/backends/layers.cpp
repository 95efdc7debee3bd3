#include "core/backends/layers.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <string_view>

namespace engine::backends {
namespace {

// 0 for a constant of no layer.
uint32_t layer_in(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  uint32_t layer = 0;
  if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
  return layer;
}

std::vector<uint32_t> constants_of(const kit::Program& program, const kit::Node& node) {
  std::vector<uint32_t> constants;
  for (const kit::ValueId input : node.inputs) {
    if (input != kit::none && program.values[input].constant != kit::none) {
      constants.push_back(program.values[input].constant);
    }
  }
  return constants;
}

std::set<uint32_t> constants_read_whole(const kit::Model& model) {
  std::set<uint32_t> read;
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      if (std::holds_alternative<kit::op::Embed>(node.op)) continue;
      for (const uint32_t constant : constants_of(program, node)) read.insert(constant);
    }
  }
  return read;
}

}  // namespace

Layers::Layers(const kit::Model& model) {
  const std::set<uint32_t> read_whole = constants_read_whole(model);
  std::set<uint32_t> expert_layers;
  for (const kit::Program& program : model.programs) {
    std::vector<Place>& own = places.emplace_back();
    uint32_t layer = 0;
    for (const kit::Node& node : program.nodes) {
      const std::vector<uint32_t> constants = constants_of(program, node);
      for (const uint32_t constant : constants) layer = std::max(layer, layer_in(model.constants[constant].name));
      Role role = Role::body;
      if (std::holds_alternative<kit::op::Embed>(node.op) && !read_whole.contains(constants.at(0))) role = Role::table;
      if (std::holds_alternative<kit::op::MoeFfn>(node.op)) {
        role = Role::experts;
        expert_layers.insert(layer);
      }
      own.push_back({layer, role});
    }
    count = std::max(count, layer + 1);
  }
  with_experts.assign(expert_layers.begin(), expert_layers.end());
}

}  // namespace engine::backends
