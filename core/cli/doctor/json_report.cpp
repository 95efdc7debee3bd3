#include "core/cli/doctor/diagnosis.hpp"
#include "core/cli/model_loading.hpp"

namespace engine::cli {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json& set_problem(Json& object, const kit::Problem& problem) {
  return object.set("reason", text_or_null(problem.reason))
      .set("message", text_or_null(problem.message))
      .set("remedy", text_or_null(problem.remedy))
      .set("vendor_code", problem.vendor_code != 0 ? Json(problem.vendor_code) : Json());
}

Json& set_status(Json& object, const std::optional<kit::Problem>& problem) {
  return set_problem(object.set("status", problem ? "skipped" : "ok"), problem.value_or(kit::Problem{}));
}

Json uuid_json(const kit::Device& device) {
  if (device.uuid == decltype(device.uuid){}) return {};
  std::string text;
  for (const uint8_t byte : device.uuid) text += format("{:02x}", byte);
  for (const size_t dash : {20, 16, 12, 8}) text.insert(dash, "-");
  return text;
}

Json self_test_json(const SelfTest& test) {
  Json failures = Json::array();
  for (const auto& [name, message] : test.failures) {
    failures.add(Json::object().set("case", name).set("message", message));
  }
  return Json::object()
      .set("passed", test.passed)
      .set("skipped", test.skipped)
      .set("failed", test.failures.size())
      .set("failures", failures)
      .set("bandwidth_gigabytes_per_second", test.bytes_per_second ? Json(*test.bytes_per_second / 1e9) : Json());
}

Json device_json(const Diagnosis& diagnosis, const backends::PluginReport& plugin, size_t index) {
  const kit::Device& device = plugin.findings.devices[index];
  Json capabilities = Json::object();
  for (const kit::Property& capability : device.capabilities) capabilities.set(capability.name, capability.value);
  const auto test = diagnosis.self_tests.find(plugin.device_id(index));

  Json json = Json::object().set("id", plugin.device_id(index)).set("name", device.name);
  return set_status(json, problem_of(plugin, device))
      .set("kind", kind_name(device.kind))
      .set("pci_address", text_or_null(device.pci_address))
      .set("uuid", uuid_json(device))
      .set("total_bytes", device.total_bytes)
      .set("free_bytes", device.free_bytes)
      .set("capabilities", capabilities)
      .set("self_test", test == diagnosis.self_tests.end() ? Json() : self_test_json(test->second));
}

Json plugin_json(const Diagnosis& diagnosis, const backends::PluginReport& plugin) {
  Json libraries = Json::array();
  for (const kit::Library& library : plugin.findings.libraries) {
    libraries.add(Json::object().set("name", library.name).set("path", library.path).set("version", library.version));
  }
  Json options = Json::array();
  for (const kit::OptionDescription& option : plugin.options) {
    options.add(Json::object().set("name", option.name).set("description", option.description));
  }
  Json warnings = Json::array();
  for (const kit::Problem& warning : plugin.findings.warnings) {
    Json object = Json::object();
    warnings.add(set_problem(object, warning));
  }
  Json devices = Json::array();
  for (size_t index = 0; index < plugin.findings.devices.size(); ++index) {
    devices.add(device_json(diagnosis, plugin, index));
  }

  Json json = Json::object().set("name", plugin.name).set("path", plugin.path.string());
  json.set("version", text_or_null(plugin.version)).set("abi_version", text_or_null(plugin.abi));
  return set_status(json, plugin.problem)
      .set("libraries", libraries)
      .set("options", options)
      .set("warnings", warnings)
      .set("devices", devices);
}

Json model_json(const ModelCheck& model) {
  Json checks = Json::object();
  for (const ModelAspect& aspect : model.aspects) {
    checks.set(aspect.name, Json::object().set("supported", aspect.supported).set("detail", aspect.detail));
  }
  Json moves = Json::array();
  for (const backends::Move& move : model.moves) {
    moves.add(Json::object()
                  .set("op", move.op)
                  .set("nodes", move.nodes)
                  .set("device", move.destination)
                  .set("message", move.why));
  }
  return Json::object()
      .set("path", model.path.string())
      .set("supported", model.supported())
      .set("checks", checks)
      .set("device", model.device)
      .set("placement", placement_json(model.uses))
      .set("moves", moves)
      .set("trained_context", model.trained_context)
      .set("largest_context", model.largest_context);
}

}  // namespace

Json json_report(const Diagnosis& diagnosis) {
  Json plugins = Json::array();
  for (const backends::PluginReport& plugin : diagnosis.survey.plugins) plugins.add(plugin_json(diagnosis, plugin));
  Json folders = Json::array();
  for (const std::filesystem::path& folder : diagnosis.survey.folders) folders.add(folder.string());
  Json settings = Json::object();
  for (const auto& [key, origin] : diagnosis.settings.origins) {
    settings.set(key, Json::object().set("value", text_or_null(origin.value)).set("source", origin.source));
  }
  return Json::object()
      .set("version", ENGINE_VERSION)
      .set("abi_version", format("{}.{}", ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR))
      .set("selected", diagnosis.selected())
      .set("plugins", plugins)
      .set("folders", folders)
      .set("config_file", diagnosis.settings.file_exists ? Json(diagnosis.settings.file.string()) : Json())
      .set("settings", settings)
      .set("model", diagnosis.model ? model_json(*diagnosis.model) : Json());
}

}  // namespace engine::cli
