#include "core/setup/backend_request.hpp"

#include <charconv>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine {
namespace {

backends::MemoryLimit parse_memory_limit(const std::string& text) {
  static const std::map<std::string, double> units = {{"b", 1},        {"kb", 1e3},     {"mb", 1e6},
                                                      {"gb", 1e9},     {"tb", 1e12},    {"kib", 0x1p10},
                                                      {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const size_t size_at = text.rfind('=') + 1;  // 0 if there is none
  const char* end = text.data() + text.size();
  double amount = 0;
  std::string unit = ascii::lower_case({std::from_chars(text.data() + size_at, end, amount).ptr, end});
  std::erase(unit, ' ');
  const double bytes = units.contains(unit) ? amount * units.at(unit) : 0;
  if (size_at == 1 || !(bytes >= 1 && bytes < 0x1p63)) {
    bad_input("--memory-limit takes a size with its unit, such as 8GiB or cuda:0=7500MB, not '{}'", text);
  }
  return {text.substr(0, size_at == 0 ? 0 : size_at - 1), static_cast<uint64_t>(bytes)};
}

}  // namespace

backends::Request backend_request(const BackendFlags& flags, const config::Settings& settings) {
  backends::Request request{.backend = flags.backend || !flags.devices.empty() ? flags.backend : settings.backend,
                            .devices = flags.devices,
                            .options = flags.option_pairs(),
                            .threads = flags.threads.value_or(settings.threads),
                            .strict = flags.strict,
                            .gpu_layers = flags.gpu_layers,
                            .cpu_experts = flags.cpu_experts,
                            .order = settings.backend_order,
                            .disabled = settings.disabled_plugins,
                            .folders = settings.plugin_folders,
                            .plugin_options = settings.plugin_options,
                            .probe_seconds = settings.probe_timeout};
  if (request.backend == "auto") request.backend.reset();
  for (const std::string& limit : flags.memory_limits) request.memory_limits.push_back(parse_memory_limit(limit));

  constexpr std::string_view table = "options.";
  for (const auto& [key, origin] : settings.origins) {
    if (key.starts_with(table)) request.option_sources[key.substr(table.size())] = origin.source;
  }
  return request;
}

LoadOptions load_options(const BackendFlags& flags, const config::Settings& settings, Workload workload) {
  if (flags.context) workload.context = flags.context;
  return {backend_request(flags, settings), workload, 0, {}, flags.kv_cache, flags.quantize};
}

}  // namespace engine
