#include <filesystem>

#include "core/backends/open_device.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/cli/progress_bar.hpp"
#include "core/cli/terminal.hpp"
#include "core/conformance/conformance.hpp"
#include "core/setup/backend_request.hpp"

namespace engine::cli {
namespace {

using conformance::Outcome;
using conformance::Report;
using conformance::Status;

Json outcomes_with(const Report& report, Status status) {
  Json list = Json::array();
  for (const Outcome& outcome : report.outcomes) {
    if (outcome.status == status) list.add(Json::object().set("case", outcome.name).set("message", outcome.message));
  }
  return list;
}

Json to_json(const Report& report, const std::string& device) {
  Json widened = Json::array();
  for (const auto& [from, to] : report.widened) widened.add(Json::object().set("from", from).set("to", to));
  return Json::object()
      .set("device", device)
      .set("passed", report.count(Status::passed))
      .set("declined", report.count(Status::declined))
      .set("failed", report.count(Status::failed))
      .set("not_offered", report.count(Status::not_offered))
      .set("not_run", report.not_run)
      .set("widened", widened)
      .set("failures", outcomes_with(report, Status::failed))
      .set("declines", outcomes_with(report, Status::declined));
}

std::string summary_of(const Report& report) {
  std::string text = format("{} passed, {} declined, {} failed", report.count(Status::passed),
                            report.count(Status::declined), report.count(Status::failed));
  if (const size_t optional = report.count(Status::not_offered)) text += format(", {} optional not offered", optional);
  if (report.not_run != 0) text += format(", {} not run because the device was lost", report.not_run);
  return text;
}

class ConformanceCommand : public Command {
  void describe(Flags& flags) override {
    flags.add("PLUGIN", plugin_, "A plugin's file, in place of --backend");
    flags.add("--filter", filter_, "Run only the cases whose names contain this text");
    backend_.describe_choice(flags);
  }

  void run(const GlobalFlags& global) override {
    if (plugin_.has_value() == (backend_.backend.has_value() || !backend_.devices.empty())) {
      bad_input("conformance checks one plugin. Give either --backend NAME or the path of its file.");
    }
    const backends::Request request = backend_request(backend_, global.settings);
    const auto device = plugin_ ? backends::open_plugin_file(*plugin_, request) : backends::open_device(request);
    const conformance::Origin origin = {device->table(), device->host(), device->options(), device->index()};

    ProgressBar bar("Checking " + device->id());
    const auto observe = [&](const Outcome& outcome, size_t done, size_t total) {
      const bool notable = outcome.status == Status::failed || outcome.status == Status::declined;
      if (notable || global.verbose) bar.clear();
      log::debug("ran {}", outcome.name);
      if (notable && !global.json) {
        const char* label = outcome.status == Status::failed ? "FAILED" : "declined";
        print_verdict(printable(format("{} {}: {}\n", label, outcome.name, outcome.message)));
      }
      bar.update(done, total);
    };
    const Report report = conformance::run({device->bare_backend(), device->device(), &origin},
                                           {.strict = backend_.strict, .filter = filter_, .observe = observe});
    bar.clear();
    if (report.outcomes.empty()) bad_input("no case has '{}' in its name. With -v, a full run lists them.", filter_);
    if (global.json) {
      print_verdict(to_json(report, device->id()).text() + "\n");
    } else {
      std::vector<std::string> widened;
      widened.reserve(report.widened.size());
      for (const auto& [from, to] : report.widened) widened.push_back(format("{} to {}", from, to));
      if (!widened.empty()) log::info("ran widened: {}", join(widened));
      print_verdict(printable(format("{} {}: {}\n", device->id(), device->device().name, summary_of(report))));
    }
    if (report.count(Status::failed) != 0) fail("the plugin does not conform. Run one case again with --filter NAME.");
    if (!report.ok()) fail("the plugin ran none of the cases.");
  }

  std::optional<std::filesystem::path> plugin_;
  std::string filter_;
  BackendFlags backend_;
};

const Registration<ConformanceCommand> registration("conformance", "Check a plugin against the reference ops");

}  // namespace
}  // namespace engine::cli
