// Checks a backend against the kit's references and the rules of the plugin ABI.
#pragma once

#include <engine/kit/plugin.hpp>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace engine::conformance {

/// How a backend was opened, for the cases that open a context of their own.
struct Origin {
  const EnginePlugin& table;
  const EngineHost& host;
  kit::Options options;
  uint32_t device = 0;
};

struct Target {
  kit::Backend& backend;  ///< with no model loaded
  const kit::Device& device;
  const Origin* origin = nullptr;  ///< without it, the cases that need it are not offered
};

enum class Status {
  passed,
  declined,     ///< the backend said that it does not support a node
  not_offered,  ///< the case is about an optional ability that the backend lacks
  failed
};

struct Outcome {
  std::string name;
  Status status = Status::passed;
  std::string message = {};
};

struct Settings {
  bool strict = false;      ///< a node that is not native fails its case
  bool quick = false;       ///< only a few small cases, which touch the main kernels
  std::string filter = {};  ///< only the cases whose names contain it
  std::function<void(const Outcome& outcome, size_t done, size_t total)> observe = {};
};

struct Report {
  std::vector<Outcome> outcomes;
  size_t not_run = 0;  ///< cases left when the device was lost
  /// The encodings that the backend declined, each with a wider one that it ran as. That may differ from op to op.
  std::set<std::pair<std::string, std::string>> widened;

  size_t count(Status status) const;
  /// Something passed, and nothing failed.
  bool ok() const { return count(Status::passed) > 0 && count(Status::failed) == 0; }
};

/// A case's data depend on its name alone, so a filter reruns it exactly.
Report run(const Target& target, const Settings& settings);

}  // namespace engine::conformance
