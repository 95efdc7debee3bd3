// Matrix products, as projections and experts ask for them.
#pragma once

#include "plugins/vulkan/operations/frame.hpp"

namespace engine::vulkan {

/// Up to here, a few passes over the weights beat a tile that is mostly empty: all but the first hit the cache.
constexpr uint32_t most_vector_rows = 8;

/// Makes a product one of each choice (row * top_k + rank) with its expert's matrix.
struct Routes {
  Address address = 0;    ///< the ids or, for tiles, the places of sort_choices.comp
  uint32_t count = 0;     ///< of those
  uint32_t row_uses = 0;  ///< choices that read each row of the input; 0 where there are no experts
  uint32_t experts = 1;
  uint32_t tile_tokens = 0;  ///< 0 if not tiled
};

/// A kit::Projection with addresses in place of values.
struct Products {
  struct Item {
    Matrix matrix;
    Address bias = 0;
    Address result = 0;
  };

  Address input = 0;
  uint32_t rows = 0;
  uint32_t columns = 0;
  std::optional<kit::Norm> norm;
  bool exact = false;
  kit::Finish finish = kit::Finish::store;
  kit::op::MoeFfn activation{kit::Function::identity};
  Address residual = 0;
  std::vector<Item> items;
  Routes routes;
};

/// Reads only the shape of the input, the norm and `exact`.
uint64_t workspace_bytes(const Target& target, const Products& products);
void record(const Frame& frame, const Products& products, Address workspace);

/// The tokens of the tile that suits experts with so many rows each.
uint32_t expert_tile_tokens(const Target& target, bool exact, uint32_t rows);

}  // namespace engine::vulkan
