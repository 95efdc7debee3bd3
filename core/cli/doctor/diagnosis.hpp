// What `doctor` finds, and its two reports.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/backends/refusal.hpp"
#include "core/backends/survey.hpp"
#include "core/cli/json.hpp"
#include "core/config/settings.hpp"
#include "core/formats/model_files.hpp"
#include "core/runtime/fit.hpp"
#include "core/setup/backend_flags.hpp"

namespace engine::cli {

struct SelfTest {
  struct Failure {
    std::string name;  ///< of the case
    std::string message;

    std::string text() const { return name + ": " + message; }
  };

  size_t passed = 0;
  size_t skipped = 0;
  std::vector<Failure> failures;
  std::optional<double> bytes_per_second;
};

/// One thing that a model needs.
struct ModelAspect {
  std::string name;
  std::string detail;  ///< what was found, or what is wrong
  bool supported = true;
};

struct ModelCheck {
  std::filesystem::path path;
  std::vector<ModelAspect> aspects;
  std::optional<std::string> device;
  std::vector<DeviceUse> uses;
  std::vector<backends::Move> moves;
  std::optional<uint32_t> trained_context;
  std::optional<uint32_t> largest_context;

  bool supported() const;
};

struct Diagnosis {
  backends::Survey survey;
  config::Settings settings;
  std::map<std::string, SelfTest> self_tests;  ///< by device id
  std::optional<ModelCheck> model;

  /// The id of the device that other commands would use.
  std::optional<std::string> selected() const;
};

/// Tests each usable device. One that does not open gets its problem and leaves the ranking.
std::map<std::string, SelfTest> run_self_tests(backends::Survey& survey);

/// Reads no weights. The flags' context is one that must fit.
ModelCheck check_model(const ModelFiles& files, backends::Survey& survey, const BackendFlags& flags);

/// Such as "discrete_gpu".
std::string kind_name(kit::DeviceKind kind);

/// `verbose` adds the options that each plugin takes.
std::string text_report(const Diagnosis& diagnosis, bool verbose);
Json json_report(const Diagnosis& diagnosis);

}  // namespace engine::cli
