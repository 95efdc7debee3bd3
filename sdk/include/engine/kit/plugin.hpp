// How a plugin describes itself and its devices, and becomes a shared library.
//
// The kit is compiled into each plugin, so only its source is kept compatible; docs/plugins.md says how far.
#pragma once

#include <engine/plugin.h>

#include <array>
#include <engine/kit/backend.hpp>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace engine::kit {

/// A cheap, copyable view of what the host lends. Thread-safe.
class Host {
 public:
  explicit Host(const EngineHost& host) : host_(&host) {}

  uint32_t threads() const { return host_->threads; }
  std::string cache_folder() const { return host_->cache_folder; }
  std::string data_folder() const { return host_->data_folder; }

  void debug(const std::string& message) const { host_->log(host_->self, ENGINE_LOG_DEBUG, message.c_str()); }
  void info(const std::string& message) const { host_->log(host_->self, ENGINE_LOG_INFO, message.c_str()); }
  void warning(const std::string& message) const { host_->log(host_->self, ENGINE_LOG_WARNING, message.c_str()); }
  void announce(const char* call, uint32_t seconds = 0) const { host_->announce(host_->self, call, seconds); }

  /// Throws `cancelled` if the host asks to stop.
  void progress(const char* stage, uint64_t done, uint64_t total) const {
    if (host_->progress(host_->self, stage, done, total) != 0) throw Error(ENGINE_REASON_CANCELLED, "cancelled");
  }

 private:
  const EngineHost* host_;
};

/// The glue has checked the names against Plugin::options. A bad value is the plugin's to refuse, as `invalid_option`.
using Options = std::map<std::string, std::string>;

enum class DeviceKind {
  cpu = ENGINE_DEVICE_CPU,
  integrated_gpu = ENGINE_DEVICE_INTEGRATED_GPU,
  discrete_gpu = ENGINE_DEVICE_DISCRETE_GPU,
  software = ENGINE_DEVICE_SOFTWARE
};

struct Property {
  std::string name;
  std::string value;
};

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  std::string name;
  std::string pci_address;
  std::array<uint8_t, 16> uuid = {};
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  int32_t priority = 0;
  bool hidden = false;
  uint32_t page_sizes = 0;
  uint32_t step_tokens = 0;
  std::vector<Property> capabilities;
  std::optional<Problem> problem;
};

struct Library {
  std::string name;
  std::string path;
  std::string version;
};

struct Findings {
  std::vector<Device> devices;
  std::vector<Library> libraries;
  std::vector<Problem> warnings;
};

struct OptionDescription {
  std::string name;
  std::string description;
};

struct Plugin {
  std::string version;
  std::vector<OptionDescription> options;

  /// Throws if the plugin as a whole cannot run; what it has found until then is still reported.
  void (*list_devices)(const Host& host, const Options& options, Findings& findings) = nullptr;
  std::unique_ptr<Backend> (*open)(const Host& host, const Options& options, uint32_t device) = nullptr;
};

/// The ABI table of this shared library's one plugin.
const EnginePlugin* export_plugin(Plugin (*describe)()) noexcept;

}  // namespace engine::kit

/// Defines the entry point from a function that returns a kit::Plugin and touches no driver.
#define ENGINE_EXPORT_PLUGIN(describe)                                                          \
  extern "C" ENGINE_PLUGIN_EXPORT const EnginePlugin* engine_plugin_entry(uint32_t, uint32_t) { \
    return ::engine::kit::export_plugin(describe);                                              \
  }
