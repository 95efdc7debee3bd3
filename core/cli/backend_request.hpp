#pragma once

#include "core/backends/request.hpp"
#include "core/cli/backend_flags.hpp"
#include "core/cli/command.hpp"

namespace engine::cli {

/// The flags laid over the settings.
backends::Request backend_request(const BackendFlags& flags, const GlobalFlags& global);

}  // namespace engine::cli
