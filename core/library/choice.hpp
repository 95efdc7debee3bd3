#pragma once

#include "core/library/boundary.hpp"
#include "core/setup/backend_request.hpp"

namespace engine::library {

/// The settings of a call that starts a backend, on top of the user's configuration.
struct Choice {
  /// Takes the settings that choose a device, and those that `further` has.
  void read(const EngineArray* settings, Flags& further) {
    std::optional<std::string> file;
    backend.describe_choice(further);
    further.add("--config", file, {});
    apply_settings(settings, further);
    configuration = config::load_settings(file);
  }

  backends::Request request() const { return backend_request(backend, configuration); }

  BackendFlags backend;
  config::Settings configuration;
};

}  // namespace engine::library
