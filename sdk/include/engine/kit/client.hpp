// The host's side of the ABI: a plugin's C table, seen through the classes that a plugin implements. Every failure that
// the plugin reports is thrown as kit::Error.
#pragma once

#include <engine/plugin.h>

#include <engine/kit/plugin.hpp>
#include <memory>
#include <string>
#include <vector>

namespace engine::kit {

/// Cheap to copy. The plugin's table lives as long as the process.
class Client {
 public:
  /// Throws `abi_mismatch` for another major version, and `invalid_table` for a null or short table or a null call.
  explicit Client(const EnginePlugin* table);

  const EnginePlugin& table() const { return *table_; }
  std::string version() const;
  std::vector<OptionDescription> options() const;

  /// If it throws, `findings` holds what was reported until then.
  void list_devices(const EngineHost& host, const Options& options, Findings& findings) const;

  /// `host` must outlive the backend. Asking `supports` about each node of a model converts the model only once.
  std::unique_ptr<Backend> open(const EngineHost& host, const Options& options, uint32_t device) const;

 private:
  const EnginePlugin* table_;
};

}  // namespace engine::kit
