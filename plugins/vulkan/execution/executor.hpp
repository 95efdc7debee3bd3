#pragma once

#include "plugins/vulkan/driver/pipelines.hpp"
#include "plugins/vulkan/execution/blueprint.hpp"

namespace engine::vulkan {

/// An opened device, which outlives the models on it.
struct Gpu {
  Gpu(const kit::Host& host, std::unique_ptr<Device> opened)
      : host(host), device(std::move(opened)), pipelines(*device, host) {}

  kit::Host host;
  std::unique_ptr<Device> device;
  Pipelines pipelines;
};

std::unique_ptr<kit::Executor> load_executor(Gpu& gpu, std::unique_ptr<Blueprint> blueprint, kit::Weights& weights);

}  // namespace engine::vulkan
