// The C tables of a plugin made with the kit.
#include <engine/kit/plugin.hpp>
#include <engine/kit/views.hpp>

#include "context.hpp"
#include "device_view.hpp"
#include "structs.hpp"

namespace engine::kit {
namespace {

using abi::Context;

// Set once, before the table is handed out, and never freed: the table lives as long as the process.
struct Exported {
  Plugin plugin;
  std::vector<EngineOption> options;
  EnginePlugin table;
};
Exported* exported = nullptr;

Options read_options(const EngineArray* given) {
  Options options;
  if (given == nullptr) return options;
  const std::vector<OptionDescription>& known = exported->plugin.options;
  for (const EngineProperty& property : abi::read_all<EngineProperty>(*given)) {
    const std::string name = abi::read_text(property.name);
    if (std::none_of(known.begin(), known.end(), [&](const OptionDescription& o) { return o.name == name; })) {
      std::string remedy = known.empty() ? "This plugin takes no options" : "This plugin takes ";
      for (const OptionDescription& option : known) remedy += (&option == known.data() ? "" : ", ") + option.name;
      throw Error(ENGINE_REASON_INVALID_OPTION, "unknown option '" + name + "'", remedy + ".");
    }
    options[name] = abi::read_text(property.value);
  }
  return options;
}

EngineHost read_host(const EngineHost* given) {
  const EngineHost host = abi::read(given);
  require(host.cache_folder != nullptr && host.data_folder != nullptr && host.log != nullptr &&
              host.announce != nullptr && host.progress != nullptr,
          "a member of the host is null");
  return host;
}

void report_device(const EngineReport& report, const Device& device) {
  std::vector<EngineProperty> capabilities;
  capabilities.reserve(device.capabilities.size());
  for (const Property& property : device.capabilities) {
    capabilities.push_back({sizeof(EngineProperty), property.name.c_str(), property.value.c_str()});
  }
  const EngineError problem = abi::to_error(device.problem.value_or(Problem{}));
  const EngineDevice view = abi::view_of(device, array_of(capabilities), device.problem ? &problem : nullptr);
  report.device(report.self, &view);
}

void report_findings(const EngineReport& report, const Findings& findings) {
  require(report.device != nullptr && report.library != nullptr && report.warning != nullptr,
          "the report lacks a call");
  for (const Library& library : findings.libraries) {
    const EngineLibrary view = {sizeof(EngineLibrary), library.name.c_str(), library.path.c_str(),
                                library.version.c_str()};
    report.library(report.self, &view);
  }
  for (const Device& device : findings.devices) report_device(report, device);
  for (const Problem& warning : findings.warnings) {
    const EngineError view = abi::to_error(warning);
    report.warning(report.self, &view);
  }
}

EngineStatus list_devices(const EngineHost* given_host, const EngineArray* options, const EngineReport* report,
                          EngineError* error) {
  Findings findings;
  const EngineStatus listed = abi::guard(error, [&] {
    const EngineHost host = read_host(given_host);
    exported->plugin.list_devices(Host(host), read_options(options), findings);
  });
  const EngineStatus reported = abi::guard(error, [&] { report_findings(abi::read(report), findings); });
  return listed == ENGINE_OK ? reported : listed;
}

EngineStatus open(const EngineHost* host, const EngineArray* options, const uint32_t* devices, uint32_t device_count,
                  EngineContext** context, EngineError* error) {
  return abi::guard(error, [&] {
    require(context != nullptr && devices != nullptr && device_count > 0, "open needs a device and a context to set");
    *context = nullptr;
    if (device_count > 1) throw Error(ENGINE_REASON_UNSUPPORTED, "this plugin opens one device at a time");
    *context = reinterpret_cast<EngineContext*>(
        new Context(exported->plugin, read_host(host), read_options(options), devices[0]));
  });
}

template <typename Body>
EngineStatus with_context(EngineContext* handle, EngineError* error, const Body& body) {
  return abi::guard(error, [&] {
    require(handle != nullptr, "the context is null");
    Context& context = *reinterpret_cast<Context*>(handle);
    if (context.loss) throw Error(*context.loss);
    try {
      body(context);
    } catch (const Error& failure) {
      if (failure.problem().reason == ENGINE_REASON_DEVICE_LOST) context.loss = failure.problem();
      throw;
    }
  });
}

void close(EngineContext* handle) { delete reinterpret_cast<Context*>(handle); }

int32_t supports(EngineContext* handle, const EngineModel* model, uint32_t program, uint32_t node, EngineError* why) {
  Support support = Support::no;
  with_context(handle, why, [&](Context& context) { support = context.supports(model, program, node); });
  return static_cast<int32_t>(support);
}

EngineStatus plan(EngineContext* handle, const EngineModel* model, const EngineLimits* limits, EnginePlan* result,
                  EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.plan(model, limits, result); });
}

EngineStatus load(EngineContext* handle, const EngineModel* model, const EngineLimits* limits,
                  const EngineWeights* weights, EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.load(model, limits, weights); });
}

// Works on a lost device too, since the host may free the weights once it returns.
void unload(EngineContext* handle) {
  if (handle != nullptr) reinterpret_cast<Context*>(handle)->unload();
}

EngineStatus reserve_state(EngineContext* handle, const EngineStateSize* size, EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.reserve_state(size); });
}

EngineStatus submit_sampled(EngineContext* handle, const EngineStep* step, const EngineSampling* sampling,
                            EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.submit(step, sampling); });
}

EngineStatus wait_sampled(EngineContext* handle, const EngineArray* outputs, const EngineArray* samples,
                          EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.wait(outputs, samples); });
}

EngineStatus submit(EngineContext* handle, const EngineStep* step, EngineError* error) {
  return submit_sampled(handle, step, nullptr, error);
}

EngineStatus wait(EngineContext* handle, const EngineArray* outputs, EngineError* error) {
  return wait_sampled(handle, outputs, nullptr, error);
}

int32_t can_sample(EngineContext* handle, const EngineSamplingRow* row) {
  bool can = false;
  with_context(handle, nullptr, [&](Context& context) { can = context.can_sample(row); });
  return can ? 1 : 0;
}

EngineStatus start_timing(EngineContext* handle, EngineError* error) {
  return with_context(handle, error, [](Context& context) { context.start_timing(); });
}

EngineStatus stop_timing(EngineContext* handle, EngineArray* timings, EngineError* error) {
  return with_context(handle, error, [&](Context& context) { context.stop_timing(timings); });
}

const void* extension(EngineContext* /*handle*/, const char* name, uint32_t version) {
  static const EngineSamplingExtension sampling = {sizeof sampling, can_sample, submit_sampled, wait_sampled};
  static const EngineTimingExtension timing = {sizeof timing, start_timing, stop_timing};
  const std::string_view wanted = name != nullptr ? name : "";
  if (wanted == ENGINE_SAMPLING_EXTENSION && version == ENGINE_SAMPLING_VERSION) return &sampling;
  if (wanted == ENGINE_TIMING_EXTENSION && version == ENGINE_TIMING_VERSION) return &timing;
  return nullptr;
}

const EnginePlugin* make_table(Plugin (*describe)()) {
  exported = new Exported{describe(), {}, {}};
  for (const OptionDescription& option : exported->plugin.options) {
    exported->options.push_back({sizeof(EngineOption), option.name.c_str(), option.description.c_str()});
  }
  exported->table = {sizeof(EnginePlugin),
                     ENGINE_PLUGIN_ABI_MAJOR,
                     ENGINE_PLUGIN_ABI_MINOR,
                     exported->plugin.version.c_str(),
                     array_of(exported->options),
                     list_devices,
                     open,
                     close,
                     supports,
                     plan,
                     load,
                     unload,
                     reserve_state,
                     submit,
                     wait,
                     extension};
  return &exported->table;
}

}  // namespace

const EnginePlugin* export_plugin(Plugin (*describe)()) noexcept {
  try {
    static const EnginePlugin* const table = make_table(describe);
    return table;
  } catch (...) {
    return nullptr;
  }
}

}  // namespace engine::kit
