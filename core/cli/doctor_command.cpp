#include "core/base/error.hpp"
#include "core/cli/doctor/diagnosis.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/terminal.hpp"
#include "core/os/environment.hpp"
#include "core/setup/backend_request.hpp"

namespace engine::cli {
namespace {

class DoctorCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "Also say whether this model is supported, and where it would run");
    flags.add("--self-test", self_test_, "Check each usable device's results and measure its bandwidth");
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    const auto files = model_ ? std::optional(open_model_files(*model_, global)) : std::nullopt;
    Diagnosis diagnosis{backends::survey_plugins(backend_request(backend_, global.settings)),
                        settings_in_force(global)};
    backends::Survey& survey = diagnosis.survey;
    if (self_test_) diagnosis.self_tests = run_self_tests(survey);
    if (files) diagnosis.model = check_model(*files, survey, backend_);
    if (!survey.ranking.empty()) backends::require_options_accepted(survey.plugins[survey.ranking.front().plugin]);

    print_verdict(global.json ? json_report(diagnosis).text() + "\n" : text_report(diagnosis, global.verbose));
    if (survey.ranking.empty()) survey.refuse();
    for (const auto& [id, test] : diagnosis.self_tests) {
      if (!test.failures.empty()) fail("{} failed its self-test: {}", id, test.failures.front().text());
    }
    if (diagnosis.model && !diagnosis.model->supported()) bad_input("not all that {} needs is supported", *model_);
  }

 private:
  config::Settings settings_in_force(const GlobalFlags& global) const {
    config::Settings settings = global.settings;
    std::map<std::string, config::Origin>& origins = settings.origins;
    if (const auto path = os::variable("ENGINE_PLUGIN_PATH")) origins["plugin_path"] = {*path, "ENGINE_PLUGIN_PATH"};
    if (global.verbose) origins["log_level"] = {"debug", "--verbose"};
    if (global.quiet) origins["log_level"] = {"error", "--quiet"};
    if (backend_.backend) origins["backend"] = {*backend_.backend, "--backend"};
    if (!backend_.devices.empty()) origins["backend"] = {join(backend_.devices), "--device"};
    if (backend_.threads) origins["threads"] = {std::to_string(*backend_.threads), "--threads"};
    for (const auto& option : backend_.option_pairs()) {
      std::erase_if(origins, [&](const auto& origin) {
        return origin.first.starts_with("options.") && origin.first.ends_with('.' + option.first) &&
               origin.second.source != "--option";
      });
      origins["options." + option.first] = {option.second, "--option"};
    }
    return settings;
  }

  std::optional<std::string> model_;
  bool self_test_ = false;
  BackendFlags backend_;
};

const Registration<DoctorCommand> registration("doctor", "Show every backend and device, and why any is skipped");

}  // namespace
}  // namespace engine::cli
