#pragma once

#include <engine/kit/plugin.hpp>

namespace engine::backends {

/// The bytes of weights a second that the device reads while one token goes through a chain of `linear` nodes, which is
/// what bounds the speed of decoding. The backend must hold no model.
double measure_bandwidth(kit::Backend& backend, const kit::Device& device);

}  // namespace engine::backends
