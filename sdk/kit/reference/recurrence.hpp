#pragma once

#include <engine/kit/reference.hpp>

namespace engine::kit {

void run_causal_conv(const Call& call, const op::CausalConv& op);
void run_gated_delta(const Call& call, const op::GatedDelta& op);

}  // namespace engine::kit
