#include "core/setup/backend_flags.hpp"

#include "core/base/error.hpp"

namespace engine {

void BackendFlags::describe_choice(Flags& flags) {
  flags.add("--backend", backend, "Use this backend or fail; by default the best one that works").value_name("NAME");
  flags.add("--device", devices, "Use these devices, such as cuda:0").value_name("NAME:INDEX").comma_separated();
  flags.add("--option", options, "Pass an option to the plugin; may be repeated").value_name("KEY=VALUE");
  flags.add("--threads", threads, "CPU threads").range(1, 4096);
  flags.add("--strict", strict, "Fail rather than move work to the CPU unasked");
}

void BackendFlags::describe_memory(Flags& flags) {
  flags.add("--quantize", quantize, "Quantise a floating-point model while it loads").choices({"q8_0", "q6_k", "q4_k"});
  flags.add("--context", context, "The most tokens that a sequence can hold").range(1);
  flags.add("--memory-limit", memory_limits, "The most memory to take on each GPU, or on one device: 8GiB, cpu:0=20GB")
      .value_name("[DEVICE=]SIZE")
      .comma_separated();
  flags.add("--gpu-layers", gpu_layers, "The most layers on each GPU; by default as many as fit").comma_separated();
  flags.add("--cpu-experts", cpu_experts, "Keep the experts of N layers on the CPU; by default as few as need to");
  flags.add("--kv-cache", kv_cache, "The precision of the cache; q8 nearly halves the default, f16")
      .choices({"f32", "f16", "q8"});
}

std::vector<std::pair<std::string, std::string>> BackendFlags::option_pairs() const {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& option : options) {
    const size_t equals = option.find('=');
    if (equals == 0 || equals == std::string::npos) bad_input("--option takes KEY=VALUE, not '{}'", option);
    pairs.emplace_back(option.substr(0, equals), option.substr(equals + 1));
  }
  return pairs;
}

}  // namespace engine
