#include "core/backends/survey.hpp"

#include <algorithm>
#include <charconv>
#include <future>

#include "core/backends/probe.hpp"
#include "core/backends/refusal.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/spelling.hpp"

namespace engine::backends {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Named parse_device(const std::string& id) {
  const size_t colon = id.rfind(':');
  uint32_t index = 0;
  if (colon != std::string::npos && colon != 0) {
    const auto parsed = std::from_chars(id.data() + colon + 1, id.data() + id.size(), index);
    if (parsed.ec == std::errc() && parsed.ptr == id.data() + id.size()) return {id.substr(0, colon), index};
  }
  bad_input("a device is NAME:INDEX, such as cpu:0, not '{}'. `engine doctor` lists them.", id);
}

std::vector<Named> named_in(const Request& request) {
  if (request.devices.empty() && request.backend) return {Named{*request.backend}};
  std::vector<Named> named;
  for (const std::string& id : request.devices) {
    const Named device = parse_device(id);
    if (request.backend && *request.backend != device.plugin) {
      bad_input("the device {} is not one of the backend {}", id, *request.backend);
    }
    for (const Named& earlier : named) {
      if (earlier.plugin == device.plugin && earlier.device == device.device) bad_input("{} is named twice", id);
    }
    named.push_back(device);
  }
  return named;
}

std::string list_folders(const std::vector<std::filesystem::path>& folders) {
  std::string text = "Folders searched:";
  for (const std::filesystem::path& folder : folders) text += "\n  " + folder.string();
  return text;
}

// Naming a plugin also beats a configuration that disables it.
void narrow_down(Survey& survey) {
  std::vector<std::string> found;
  for (const PluginReport& plugin : survey.plugins) {
    if (!plugin.problem) found.push_back(plugin.name);
  }
  std::vector<std::string> names;
  for (const Named& named : survey.named) {
    if (!contains(found, names.emplace_back(named.plugin))) {
      throw Error(Fault::no_backend, format("there is no backend called '{}'. Plugins found: {}. {}", named.plugin,
                                            found.empty() ? "none" : join(found), list_folders(survey.folders)));
    }
  }
  if (!names.empty()) {
    std::erase_if(survey.plugins, [&](const PluginReport& plugin) { return !contains(names, plugin.name); });
    return;
  }

  std::vector<std::string> configured = survey.request.order;
  configured.insert(configured.end(), survey.request.disabled.begin(), survey.request.disabled.end());
  for (const auto& [name, options] : survey.request.plugin_options) configured.push_back(name);
  for (const std::string& name : configured) {
    if (found.empty() || contains(found, name)) continue;
    log::warning("the settings name the plugin '{}', which was not found. The nearest is '{}'.", name,
                 nearest_name(name, found));
  }
  for (PluginReport& plugin : survey.plugins) {
    if (plugin.problem || !contains(survey.request.disabled, plugin.name)) continue;
    plugin.problem = {"disabled", "it is among the disabled_plugins of the settings"};
  }
}

// Two plugins may both know a key, such as `tier`, and differ in its values. A value that was meant for one must not
// decide whether the other is chosen.
Probe probe_with_options(const Survey& survey, const PluginReport& plugin) {
  const kit::Options offered = survey.options.offered_to(plugin.name);
  const kit::Options addressed = survey.options.addressed_to(plugin.name);
  Probe probe = probe_plugin(plugin.path, offered, survey.request);
  const std::optional<kit::Problem> problem = probe.report.problem;
  if (survey.named.empty() && offered != addressed && problem && problem->reason == ENGINE_REASON_INVALID_OPTION) {
    probe = probe_plugin(plugin.path, addressed, survey.request);
    probe.report.refused_option = problem;
  }
  return probe;
}

void probe_and_rank(Survey& survey) {
  std::vector<std::future<Probe>> probes(survey.plugins.size());
  for (size_t index = 0; index < probes.size(); ++index) {
    const PluginReport& plugin = survey.plugins[index];
    if (plugin.problem) continue;
    // Deferred only if no thread can be had.
    probes[index] = std::async(std::launch::async | std::launch::deferred,
                               [&survey, &plugin] { return probe_with_options(survey, plugin); });
  }
  for (size_t index = 0; index < probes.size(); ++index) {
    if (!probes[index].valid()) continue;
    Probe probe = probes[index].get();
    survey.plugins[index] = std::move(probe.report);
    if (probe.child) survey.idle_probes.push_back(std::move(probe.child));
  }
  survey.options.check(survey.plugins);
  survey.ranking = rank_devices(survey.plugins, survey.request.order, survey.named);
}

std::string reason_line(const std::string& subject, const kit::Problem& problem) {
  return format("\n  {} [{}]: {}", subject, problem.reason, as_sentences(problem));
}

std::string list_reasons(const PluginReport& plugin) {
  std::string text = plugin.problem ? reason_line(plugin.name, *plugin.problem) : "";
  for (size_t index = 0; index < plugin.findings.devices.size(); ++index) {
    const std::optional<kit::Problem>& problem = plugin.findings.devices[index].problem;
    if (!problem || (plugin.problem && plugin.problem->message == problem->message)) continue;
    text += reason_line(plugin.device_id(index), *problem);
  }
  return text;
}

std::string first_remedy(const std::vector<PluginReport>& plugins) {
  for (const PluginReport& plugin : plugins) {
    if (plugin.problem && !plugin.problem->remedy.empty()) return plugin.problem->remedy;
    for (const kit::Device& device : plugin.findings.devices) {
      if (device.problem && !device.problem->remedy.empty()) return device.problem->remedy;
    }
  }
  return {};
}

// It is then not the backend that is at fault. A card that is full is another matter.
bool lacks_host_memory(const PluginReport& plugin) {
  const auto is_short = [](const std::optional<kit::Problem>& problem) {
    return problem && problem->reason == ENGINE_REASON_OUT_OF_MEMORY;
  };
  if (plugin.findings.devices.empty()) return is_short(plugin.problem);
  return std::ranges::any_of(plugin.findings.devices, [&](const kit::Device& device) {
    return device.kind == kit::DeviceKind::cpu && is_short(device.problem);
  });
}

void require_usable(const PluginReport& plugin, uint32_t index) {
  const std::vector<kit::Device>& devices = plugin.findings.devices;
  if (plugin.problem || (index < devices.size() && devices[index].problem)) {
    const kit::Problem& problem = index < devices.size() ? *problem_of(plugin, devices[index]) : *plugin.problem;
    throw NoBackend(format("the device {} cannot start:{}", plugin.device_id(index), list_reasons(plugin)),
                    problem.remedy);
  }
  if (index < devices.size()) return;
  std::vector<std::string> present;
  present.reserve(devices.size());
  for (const kit::Device& device : devices) {
    present.push_back(format("{} ({})", plugin.device_id(present.size()), device.name));
  }
  throw Error(Fault::no_backend,
              format("there is no device {}. The backend has {}.", plugin.device_id(index), join(present)));
}

}  // namespace

void Survey::refuse() const {
  std::string reasons;
  for (const PluginReport& plugin : plugins) reasons += list_reasons(plugin);
  if (plugins.empty())
    throw Error(Fault::no_backend, "no usable backend: no plugin was found. " + list_folders(folders));
  if (std::ranges::any_of(plugins, lacks_host_memory)) fail("too little memory to start a backend:{}", reasons);
  if (named.empty()) throw NoBackend("no usable backend:" + reasons, first_remedy(plugins));
  for (const Named& name : named) {
    if (name.device) require_usable(*std::ranges::find(plugins, name.plugin, &PluginReport::name), *name.device);
  }
  throw NoBackend(format("the backend {} cannot start:{}", named.front().plugin, reasons), first_remedy(plugins));
}

Survey survey_plugins(const Request& request) {
  Survey survey{.request = request, .named = named_in(request)};
  Discovery discovery = discover_plugins(request.folders);
  survey.folders = std::move(discovery.folders);
  survey.plugins = std::move(discovery.plugins);
  survey.options = OptionRouting(request, survey.plugins);
  narrow_down(survey);
  probe_and_rank(survey);
  return survey;
}

Survey survey_plugin_file(const std::filesystem::path& path, const Request& request) {
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) bad_input("the plugin {} does not exist", path.string());
  Survey survey{.request = request, .plugins = {PluginReport::of(std::filesystem::absolute(path))}};
  survey.request.backend = survey.plugins.front().name;
  survey.named = named_in(survey.request);
  survey.options = OptionRouting(request, survey.plugins);
  probe_and_rank(survey);
  return survey;
}

}  // namespace engine::backends
