// The nodes that are in no fused group. Those that models run on every token use the pool and the tier's kernels, and
// the rest use the kit's references.
#pragma once

#include "frame.hpp"

namespace engine::cpu {

void run_lone_node(const kit::Node& node, const Frame& frame, float* slots);

}  // namespace engine::cpu
