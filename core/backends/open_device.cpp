#include "core/backends/open_device.hpp"

#include <future>

#include "core/backends/loader.hpp"
#include "core/backends/probe.hpp"
#include "core/backends/survey.hpp"
#include "core/base/log.hpp"
#include "core/encodings/widening_backend.hpp"

namespace engine::backends {
namespace {

class PluginDevice final : public OpenDevice {
 public:
  PluginDevice(const Survey& survey, const Candidate& candidate)
      : report_(survey.plugins[candidate.plugin]),
        index_(candidate.device),
        id_(survey.id(candidate)),
        options_(report_.taken(survey.options.offered_to(report_.name))),
        host_(report_.name, survey.request.threads, logging_handlers(report_.name)),
        client_(accept_plugin_table(load_plugin_table(report_.path), report_.path)),
        backend_(client_.open(host_.table(), options_, index_)),
        widening_(*backend_, [this](const auto& widened) { log::info("{} {}", id_, encodings::describe(widened)); }) {}

  const std::string& id() const override { return id_; }
  const kit::Device& device() const override { return report_.findings.devices[index_]; }
  const EnginePlugin& table() const override { return client_.table(); }
  const EngineHost& host() const override { return host_.table(); }
  const kit::Options& options() const override { return options_; }
  uint32_t index() const override { return index_; }
  kit::Backend& plugin_backend() override { return widening_; }
  kit::Backend& bare_backend() override { return *backend_; }

  void set_progress(Progress progress) override { host_.set_progress(std::move(progress)); }

  /// A process that has started a GPU driver is slow to die, so that is waited for while the model loads.
  void dismiss(std::vector<std::unique_ptr<os::SupervisedProcess>> probes) {
    dismissal_ = std::async(std::launch::async | std::launch::deferred,
                            [probes = std::move(probes)]() mutable { probes.clear(); });
  }

 private:
  PluginReport report_;
  uint32_t index_;
  std::string id_;
  kit::Options options_;
  HostServices host_;
  kit::Client client_;
  std::unique_ptr<kit::Backend> backend_;
  encodings::WideningBackend widening_;
  std::future<void> dismissal_;
};

std::unique_ptr<PluginDevice> open_plugin_device(const Survey& survey, const Candidate& candidate) {
  const PluginReport& plugin = survey.plugins[candidate.plugin];
  require_options_accepted(plugin);
  try {
    return std::make_unique<PluginDevice>(survey, candidate);
  } catch (const kit::Error& error) {
    if (error.problem().reason == ENGINE_REASON_INVALID_OPTION) refuse_option(plugin.name, error.problem());
    throw;
  }
}

void say_skipped(const std::string& subject, const kit::Problem& problem) {
  if (problem.reason == "duplicate_device") {
    log::debug("skipped {}: {}", subject, problem.message);
  } else if (is_harmless(problem)) {
    log::info("skipped {}: {}", subject, problem.message);
  } else {
    log::warning("skipped {} [{}]: {}", subject, problem.reason, as_sentences(problem));
  }
}

std::unique_ptr<OpenDevice> choose(Survey survey) {
  say_what_is_skipped(survey);
  return open_best(survey);
}

}  // namespace

void say_what_is_skipped(const Survey& survey) {
  if (survey.ranking.empty()) return;  // the error will have the reasons
  for (const PluginReport& plugin : survey.plugins) {
    if (plugin.problem) {
      say_skipped(plugin.name, *plugin.problem);
      continue;
    }
    if (survey.names_devices()) continue;
    for (size_t index = 0; index < plugin.findings.devices.size(); ++index) {
      const std::optional<kit::Problem>& problem = plugin.findings.devices[index].problem;
      if (problem) say_skipped(plugin.device_id(index), *problem);
    }
  }
}

std::unique_ptr<OpenDevice> open_candidate(const Survey& survey, const Candidate& candidate) {
  return open_plugin_device(survey, candidate);
}

std::unique_ptr<OpenDevice> try_candidate(Survey& survey, const Candidate& candidate) {
  PluginReport& plugin = survey.plugins[candidate.plugin];
  std::optional<kit::Problem>& problem = plugin.findings.devices[candidate.device].problem;
  problem.reset();  // a second view of a card is the first, once the better one has failed
  try {
    std::unique_ptr<PluginDevice> device = open_plugin_device(survey, candidate);
    device->dismiss(std::exchange(survey.idle_probes, {}));
    for (const kit::Problem& warning : plugin.findings.warnings) {
      log::warning("{} [{}]: {}", plugin.name, warning.reason, as_sentences(warning));
    }
    log::debug("using {}, {}, through {}", device->id(), device->device().name, plugin.path.string());
    return device;
  } catch (const kit::Error& error) {
    problem = error.problem();
    return nullptr;
  }
}

std::unique_ptr<OpenDevice> open_best(Survey& survey) {
  while (!survey.ranking.empty()) {
    const Candidate candidate = survey.ranking.front();
    const PluginReport& plugin = survey.plugins[candidate.plugin];
    if (std::unique_ptr<OpenDevice> device = try_candidate(survey, candidate)) {
      if (survey.named.size() < 2) survey.options.warn_of_unused(plugin);
      return device;
    }
    survey.ranking.erase(survey.ranking.begin(),
                         survey.names_devices() ? survey.ranking.end() : survey.ranking.begin() + 1);
    if (survey.ranking.empty()) break;
    const kit::Problem& problem = *plugin.findings.devices[candidate.device].problem;
    log::warning("{} did not open, so {} is next [{}]: {}", survey.id(candidate), survey.id(survey.ranking.front()),
                 problem.reason, as_sentences(problem));
  }
  survey.refuse();
}

std::unique_ptr<OpenDevice> open_device(const Request& request) { return choose(survey_plugins(request)); }

std::unique_ptr<OpenDevice> open_plugin_file(const std::filesystem::path& path, const Request& request) {
  return choose(survey_plugin_file(path, request));
}

}  // namespace engine::backends
