// Finding the driver, the cards and NVIDIA's libraries, or saying why not.
#pragma once

#include <engine/kit/plugin.hpp>
#include <memory>
#include <vector>

#include "plugins/cuda/driver/gpu.hpp"

namespace engine::cuda {

std::vector<kit::OptionDescription> describe_options();

void list_devices(const kit::Host& host, const kit::Options& options, kit::Findings& findings);

/// Throws the problem that `list_devices` would report for the device, if it has one.
std::unique_ptr<Gpu> start_gpu(const kit::Host& host, const kit::Options& options, uint32_t device);

}  // namespace engine::cuda
