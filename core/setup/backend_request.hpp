#pragma once

#include "core/backends/request.hpp"
#include "core/config/settings.hpp"
#include "core/setup/backend_flags.hpp"

namespace engine {

struct LoadOptions;
struct Workload;

/// The flags on top of the settings.
backends::Request backend_request(const BackendFlags& flags, const config::Settings& settings);

/// The same with all else that the flags say of a model. --context beats the workload's.
LoadOptions load_options(const BackendFlags& flags, const config::Settings& settings, Workload workload);

}  // namespace engine
