#pragma once

#include <engine/kit/model.hpp>
#include <vector>

namespace engine::kit {

/// The shapes of a known op's outputs; `dimensions` are those asked of a slice, reshape or random. Throws
/// `invalid_argument`, naming the node, if its inputs, attributes or cache do not fit the op.
std::vector<Value> infer_outputs(const Model& model, const Program& program, const Node& node,
                                 const std::vector<int64_t>& dimensions);

/// Throws `invalid_argument` unless the rank and every dimension are in range.
void check_dimensions(const std::vector<int64_t>& dimensions);

inline bool same_shape(const Value& a, const Value& b) {
  return a.type == b.type && a.axis == b.axis && a.dimensions == b.dimensions;
}

}  // namespace engine::kit
