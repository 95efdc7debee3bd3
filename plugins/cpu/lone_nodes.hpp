// The tasks that go row by row. Those that models run on every token use the pool and the tier's kernels, and the rest
// use the kit's references.
#pragma once

#include "frame.hpp"

namespace engine::cpu {

void run_lone_node(const kit::Node& node, const Frame& frame);

void run_norm_block(const kit::NormBlock& block, const Frame& frame, const Workspace& workspace);

}  // namespace engine::cpu
