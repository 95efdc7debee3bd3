// Linears with the norm before them and the activation or residual after them: one round of the pool prepares the
// activations, on the calling thread if there are few, and one multiplies.
#pragma once

#include "frame.hpp"

namespace engine::cpu {

WorkspaceSize projection_workspace(const kit::Projection& projection, const Outline& outline);

void run_projection(const kit::Projection& projection, const Frame& frame, const Workspace& workspace);

}  // namespace engine::cpu
