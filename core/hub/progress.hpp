#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace engine::hub {

using Progress = std::function<void(uint64_t done, uint64_t total)>;

/// Called as work on a file begins. The result is destroyed when that work ends, and before anything is logged.
using StartProgress = std::function<Progress(const std::string& label)>;

}  // namespace engine::hub
