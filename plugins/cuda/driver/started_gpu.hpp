#pragma once

#include "plugins/cuda/driver/device_api.hpp"
#include "plugins/cuda/driver/gpu.hpp"
#include "plugins/cuda/driver/kernel_compiler.hpp"

namespace engine::cuda {

/// All that was chosen for a card.
struct GpuSetup {
  DriverCalls calls;
  int device = 0;
  Target target;
  Toolchain toolchain;
  std::string blas_path;    ///< empty for none
  std::string random_path;  ///< empty for none
};

/// Creates the context, or throws as `check` does.
std::unique_ptr<Gpu> make_gpu(const kit::Host& host, GpuSetup setup);

}  // namespace engine::cuda
