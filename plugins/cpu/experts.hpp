// A mixture of experts. The tokens' choices are sorted by expert, and each expert's are the tokens of ordinary
// products. The rounds: route; prepare; gate and up, which also prepare for down; down; the weighted sum.
#pragma once

#include "frame.hpp"

namespace engine::cpu {

WorkspaceSize experts_workspace(const kit::ExpertBlock& block, const Outline& outline);

void run_experts(const kit::ExpertBlock& block, const Frame& frame, const Workspace& workspace);

/// Writes the ids and the weights of each row of the logits.
void route(const kit::Routing& routing, const Frame& frame, int32_t* ids, float* weights);

}  // namespace engine::cpu
