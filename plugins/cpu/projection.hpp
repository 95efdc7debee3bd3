// Linears with the norm before them and the activation or residual after them: one round of the pool prepares the
// activations, on the calling thread if there are few, and one multiplies.
#pragma once

#include "frame.hpp"

namespace engine::cpu {

WorkspaceSize projection_workspace(const kit::Projection& projection, const kit::Program& program,
                                   const kit::Counts& most, const Constants& constants, const Kernels& kernels);

void run_projection(const kit::Projection& projection, const Frame& frame, const Workspace& workspace);

/// x = function(x)
void activate(const Kernels& kernels, kit::Function function, float* x, size_t count);

}  // namespace engine::cpu
