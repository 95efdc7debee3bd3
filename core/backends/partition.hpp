// Cuts a model into the programs that two devices run in turn.
#pragma once

#include <array>
#include <engine/kit/model.hpp>
#include <vector>

namespace engine::backends {

constexpr size_t chosen_side = 0;
constexpr size_t fallback_side = 1;

/// The side of each node of each program.
using Assignment = std::vector<std::vector<size_t>>;

/// What one device loads. It has only the constants and caches that its nodes use, and the whole model's pools.
struct Part {
  kit::Model model;
  std::vector<uint32_t> constants;  ///< their indices in the whole model
  std::vector<uint32_t> caches;
};

/// Neighbouring nodes on one side, as a program of that side's part.
struct Segment {
  size_t side = 0;
  uint32_t program = 0;
  std::vector<kit::ValueId> inputs = {};  ///< as values of the whole program
  std::vector<kit::ValueId> outputs = {};
  std::vector<kit::ValueId> last_read = {};  ///< the inputs that nothing later needs
};

struct Partition {
  std::array<Part, 2> parts;
  std::vector<std::vector<Segment>> segments;  ///< for each program of the whole model, in order
};

/// Nodes that share a cache must be on one side.
Partition partition(const kit::Model& model, const Assignment& assignment);

}  // namespace engine::backends
