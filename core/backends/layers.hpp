#pragma once

#include <cstdint>
#include <engine/kit/model.hpp>
#include <vector>

namespace engine::backends {

/// How a model's nodes group into what placement moves as one. Layers are known by their constants, "blk.N.*".
struct Layers {
  enum class Role {
    body,
    experts,  ///< large, and little of it is read for a token: the first thing to leave a GPU
    table,    ///< a lookup in a constant that nothing else reads
  };

  struct Place {
    uint32_t layer = 0;  ///< what precedes the layers counts as the first, and what follows them as the last
    Role role = Role::body;
  };

  explicit Layers(const kit::Model& model);

  std::vector<std::vector<Place>> places;  ///< for each node of each program
  uint32_t count = 1;
  std::vector<uint32_t> with_experts;  ///< ascending
};

}  // namespace engine::backends
