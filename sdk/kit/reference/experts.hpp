#pragma once

#include <engine/kit/reference.hpp>

namespace engine::kit {

void run_moe_route(const Call& call, const op::MoeRoute& op);
void run_moe_ffn(const Call& call, const op::MoeFfn& op);

}  // namespace engine::kit
