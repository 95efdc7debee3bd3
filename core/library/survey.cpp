#include "core/backends/survey.hpp"

#include "core/backends/refusal.hpp"
#include "core/library/choice.hpp"
#include "sdk/kit/abi/device_view.hpp"

namespace engine::library {
namespace {

template <typename Item, typename MakeView>
EngineArray array_of(Result& result, const std::vector<Item>& items, const MakeView& make_view) {
  std::vector<decltype(make_view(items.front()))> views;
  views.reserve(items.size());
  for (const Item& item : items) views.push_back(make_view(item));
  return kit::array_of(result.hold(std::move(views)));
}

const EngineError* view_of(Result& result, const std::optional<kit::Problem>& problem) {
  return problem ? &result.hold(kit::abi::to_error(*problem)) : nullptr;
}

EngineDevice view_of(Result& result, const backends::PluginReport& plugin, const kit::Device& device) {
  const EngineArray capabilities = array_of(result, device.capabilities, [](const kit::Property& each) {
    return EngineProperty{sizeof(EngineProperty), each.name.c_str(), each.value.c_str()};
  });
  return kit::abi::view_of(device, capabilities, view_of(result, problem_of(plugin, device)));
}

// It points into the report.
EngineBackend view_of(Result& result, const backends::PluginReport& plugin) {
  return {.size = sizeof(EngineBackend),
          .name = plugin.name.c_str(),
          .path = result.keep(plugin.path.string()),
          .version = plugin.version.c_str(),
          .abi_version = plugin.abi.c_str(),
          .problem = view_of(result, plugin.problem),
          .devices = array_of(result, plugin.findings.devices,
                              [&](const kit::Device& each) { return view_of(result, plugin, each); }),
          .libraries = array_of(result, plugin.findings.libraries,
                                [](const kit::Library& each) {
                                  return EngineLibrary{sizeof(EngineLibrary), each.name.c_str(), each.path.c_str(),
                                                       each.version.c_str()};
                                }),
          .options = array_of(result, plugin.options,
                              [](const kit::OptionDescription& each) {
                                return EngineOption{sizeof(EngineOption), each.name.c_str(), each.description.c_str()};
                              }),
          .warnings = array_of(result, plugin.findings.warnings, kit::abi::to_error)};
}

const EngineSurvey* make_survey(const EngineArray* settings) {
  Flags flags;
  Choice choice;
  choice.read(settings, flags);
  const backends::Survey survey = backends::survey_plugins(choice.request());
  Result result;
  EngineSurvey view{};
  if (!survey.ranking.empty()) {
    backends::require_options_accepted(survey.plugins[survey.ranking.front().plugin]);
    view.selected = result.keep(survey.id(survey.ranking.front()));
  }
  view.backends = array_of(result, result.hold(survey.plugins),
                           [&](const backends::PluginReport& plugin) { return view_of(result, plugin); });
  return std::move(result).hand_out(view);
}

}  // namespace
}  // namespace engine::library

using namespace engine::library;

EngineStatus engine_survey(const EngineArray* settings, const EngineSurvey** survey, EngineError* error) {
  return produce(survey, error, [&] { return make_survey(settings); });
}
