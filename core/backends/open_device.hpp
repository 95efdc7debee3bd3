#pragma once

#include <engine/kit/backend.hpp>
#include <engine/kit/plugin.hpp>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/backends/request.hpp"

namespace engine::backends {

/// Called from any thread, but from one at a time. Returning false cancels the work.
using Progress = std::function<bool(std::string_view stage, uint64_t done, uint64_t total)>;

/// A device with a context on it. It outlives the executors of its backend.
class OpenDevice {
 public:
  virtual ~OpenDevice() = default;

  /// Such as "cuda:0".
  virtual const std::string& id() const = 0;
  virtual const kit::Device& device() const = 0;

  /// Hears of the progress of `load`. An empty function stops that.
  virtual void set_progress(Progress progress) = 0;

  /// The plugin as it is, for checks of the ABI itself.
  virtual const EnginePlugin& table() const = 0;
  virtual const EngineHost& host() const = 0;
  virtual const kit::Options& options() const = 0;
  virtual uint32_t index() const = 0;
  virtual kit::Backend& bare_backend() = 0;

  /// The plugin, with the weights widened whose encoding it declines. `load` logs what that costs.
  virtual kit::Backend& plugin_backend() = 0;
};

/// Finds and probes the plugins, logs those that it skips, and opens the best device or the named one. Throws
/// Fault::no_backend with every reason if there is none, and bad input for a wrong option. A GPU's driver may take
/// seconds to start, so it pays to call this on another thread while a model's files are read.
std::unique_ptr<OpenDevice> open_device(const Request& request);

struct Candidate;
struct Survey;

/// Logs a line for each plugin and device that was skipped, unless all were.
void say_what_is_skipped(const Survey& survey);

/// Opens the best device of a survey that will open. Says nothing of what the survey skipped.
std::unique_ptr<OpenDevice> open_best(Survey& survey);

/// Opens one device of a survey. Throws kit::Error if it does not open.
std::unique_ptr<OpenDevice> open_candidate(const Survey& survey, const Candidate& candidate);

/// The same, but it logs the plugin's warnings, and gives null and notes the problem in the survey if it does not open.
std::unique_ptr<OpenDevice> try_candidate(Survey& survey, const Candidate& candidate);

/// Like open_device, for one plugin's file, wherever it lies.
std::unique_ptr<OpenDevice> open_plugin_file(const std::filesystem::path& path, const Request& request);

}  // namespace engine::backends
