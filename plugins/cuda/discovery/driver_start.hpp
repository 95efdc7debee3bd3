#pragma once

#include "plugins/cuda/discovery/settings.hpp"
#include "plugins/cuda/driver/device_api.hpp"

namespace engine::cuda {

struct StartedDriver {
  DriverCalls calls;
  int version = 0;
  int cards = 0;  ///< at least one
};

/// Finds, loads and initialises the driver, or throws the reason. The library joins `libraries` even then.
StartedDriver start_driver(const kit::Host& host, const Settings& settings, std::vector<kit::Library>& libraries);

}  // namespace engine::cuda
