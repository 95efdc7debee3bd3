// The plugin's entry point, its one device and its options.
#include <engine/kit/plugin.hpp>

#include "executor.hpp"
#include "system.hpp"
#include "tiers.hpp"

namespace engine::cpu {
namespace {

/// Longer steps are no faster, and hold other sequences up for longer.
constexpr uint32_t step_tokens = 512;

Tier tier_of(const kit::Options& options) {
  const auto named = options.find("tier");
  return choose_tier(detect_tiers(), named == options.end() ? std::nullopt : std::optional(named->second));
}

Kernels kernels_of(const kit::Options& options) {
  Kernels kernels = *tier_of(options).kernels;
  const auto named = options.find("activation_bits");
  if (named == options.end() || named->second == "8") return kernels;
  if (named->second != "16") {
    throw kit::Error(ENGINE_REASON_INVALID_OPTION, "activation_bits is 8 or 16, not '" + named->second + "'");
  }
  kernels.rounds_twice = true;
  return kernels;
}

unsigned threads_of(const kit::Host& host) { return host.threads() != 0 ? host.threads() : usable_cores(); }

class Backend : public kit::Backend {
 public:
  Backend(const kit::Host& host, const kit::Options& options)
      : host_(host), kernels_(kernels_of(options)), threads_(threads_of(host)) {
    host.debug("tier: " + tier_of(options).name + ", threads: " + std::to_string(threads_));
  }

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!node.reads_matrix(input)) continue;
      const std::string& encoding = model.constants[program.values[node.inputs[input]].constant].encoding;
      if (!PackedMatrix::can_pack(*kit::find_encoding(encoding))) {
        return {kit::Support::no, "there is no CPU kernel for " + encoding + " weights"};
      }
    }
    return {kit::Support::native};
  }

  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override {
    return Executor(model, limits, kernels_, threads_).plan();
  }

  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override {
    auto executor = std::make_unique<Executor>(model, limits, kernels_, threads_);
    executor->load(weights, host_);
    return executor;
  }

 private:
  kit::Host host_;
  Kernels kernels_;
  unsigned threads_;
};

void list_devices(const kit::Host& host, const kit::Options& options, kit::Findings& findings) {
  kernels_of(options);  // refuses what opening the device would
  const MemoryAmounts memory = memory_amounts();
  kit::Device device = {
      .kind = kit::DeviceKind::cpu,
      .name = processor_name(),
      .total_bytes = memory.total,
      .free_bytes = memory.available,
      .priority = 50,
      .page_sizes = page_sizes,
      .step_tokens = step_tokens,
      .capabilities = {{"tier", tier_of(options).name}, {"threads", std::to_string(threads_of(host))}},
  };
  for (const Tier& tier : detect_tiers()) {
    if (!tier.missing.empty()) device.capabilities.push_back({"missing for " + tier.name, tier.missing});
  }
  findings.devices.push_back(std::move(device));
}

std::unique_ptr<kit::Backend> open(const kit::Host& host, const kit::Options& options, uint32_t device) {
  if (device != 0) {
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "there is no cpu:" + std::to_string(device), "Use cpu:0.");
  }
  return std::make_unique<Backend>(host, options);
}

kit::Plugin describe() {
  return {ENGINE_CPU_VERSION,
          {{"tier", "the kernels to use: " + names_of(detect_tiers()) + "; the fastest that runs by default"},
           {"activation_bits", "of the activations that integer weights meet: 8, or 16 for precision; 8 by default"}},
          list_devices,
          open};
}

}  // namespace
}  // namespace engine::cpu

ENGINE_EXPORT_PLUGIN(engine::cpu::describe)
