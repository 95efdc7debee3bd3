// `engine conformance` for the CPU plugin, with none of the libraries that the CLI needs, so that a bare cross compiler
// can build it. scripts/check-cpu-emulated runs it.
//
//     conform EXPECTED_TIER [FILTER...]
#include <cstdio>
#include <engine/kit/client.hpp>
#include <stdexcept>

#include "core/conformance/conformance.hpp"

namespace engine {
namespace {

constexpr EngineHost host = {
    .size = sizeof(EngineHost),
    .cache_folder = "",
    .data_folder = "",
    .log = [](void* /*self*/, int32_t /*level*/, const char* /*message*/) {},
    .announce = [](void* /*self*/, const char* /*call*/, uint32_t /*seconds*/) {},
    .progress = [](void* /*self*/, const char* /*stage*/, uint64_t /*done*/, uint64_t /*total*/) { return 0; },
};

bool conforms(const std::string& expected_tier, const std::vector<std::string>& filters) {
  const kit::Client client(engine_plugin_entry(ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR));
  kit::Findings findings;
  client.list_devices(host, {}, findings);
  const kit::Device& device = findings.devices.at(0);
  for (const auto& [name, value] : device.capabilities) {
    if (name == "tier" && value != expected_tier) throw std::runtime_error("the plugin chose the tier " + value);
  }

  const auto backend = client.open(host, {}, 0);
  const conformance::Origin origin = {client.table(), host, {}};
  conformance::Report report;
  for (const std::string& filter : filters) {
    const auto part = conformance::run({*backend, device, &origin}, {.strict = true, .filter = filter});
    report.outcomes.insert(report.outcomes.end(), part.outcomes.begin(), part.outcomes.end());
  }
  for (const auto& [name, status, message] : report.outcomes) {
    if (status == conformance::Status::failed) std::printf("FAILED %s: %s\n", name.c_str(), message.c_str());
  }
  const size_t declined = report.count(conformance::Status::declined);
  std::printf("%s: %zu passed, %zu declined, %zu failed\n", expected_tier.c_str(),
              report.count(conformance::Status::passed), declined, report.count(conformance::Status::failed));
  return report.ok() && declined == 0;
}

}  // namespace
}  // namespace engine

int main(int count, char** words) {
  try {
    if (count < 2) throw std::runtime_error("give the tier that the plugin should choose");
    std::vector<std::string> filters(words + 2, words + count);
    if (filters.empty()) filters.emplace_back();
    return engine::conforms(words[1], filters) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "conform: %s\n", error.what());
    return 1;
  }
}
