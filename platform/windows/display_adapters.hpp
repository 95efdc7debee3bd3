#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace engine::platform {

struct DisplayAdapter {
  uint32_t vendor = 0;
  std::string pci_address;  ///< "0000:01:00.0"
  std::string name;
  std::string service;  ///< its kernel driver, such as "nvlddmkm" or "BasicDisplay"; empty without one
};

/// The GPUs on the PCI bus, whether or not they have a driver.
std::vector<DisplayAdapter> display_adapters();

}  // namespace engine::platform
