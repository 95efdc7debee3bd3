// Cuts a model into the programs that several devices run in turn.
#pragma once

#include <engine/kit/model.hpp>
#include <vector>

namespace engine::backends {

/// For each node of each program, the number of the device that runs it: its side.
using Assignment = std::vector<std::vector<size_t>>;

/// What one device loads. It has only the constants and caches that its nodes use, and the whole model's pools if it
/// has a paged cache.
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
  std::vector<Part> parts;                     ///< for each side
  std::vector<std::vector<Segment>> segments;  ///< for each program of the whole model, in order
};

bool has_cache(const kit::Model& model, kit::CacheKind kind);

/// Nodes that share a cache must be on one side.
Partition partition(const kit::Model& model, const Assignment& assignment, size_t side_count);

}  // namespace engine::backends
