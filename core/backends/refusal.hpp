#pragma once

#include "core/backends/plugin_report.hpp"
#include "core/base/error.hpp"

namespace engine::backends {

/// No device could be had. The message has every reason with its remedy; `remedy` is that of the first that has one.
class NoBackend : public Error {
 public:
  NoBackend(const std::string& message, const std::string& remedy)
      : Error(Fault::no_backend, message), remedy_(remedy) {}
  const char* remedy() const { return remedy_.what(); }

 private:
  std::runtime_error remedy_;  // unlike a string, it is copied without throwing
};

/// Why a device is skipped: its own problem, or else its plugin's.
inline const std::optional<kit::Problem>& problem_of(const PluginReport& plugin, const kit::Device& device) {
  return device.problem ? device.problem : plugin.problem;
}

}  // namespace engine::backends
