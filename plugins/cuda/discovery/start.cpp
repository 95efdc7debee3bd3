#include "plugins/cuda/discovery/start.hpp"

#include <filesystem>

#include "plugins/cuda/driver/started_gpu.hpp"

namespace engine::cuda {
namespace {

std::string locate(const kit::Options& options, const std::string& option, const std::string& name) {
  if (options.contains(option)) return options.at(option) == "none" ? "" : options.at(option);
  const std::string path = "/usr/local/cuda/lib64/" + name;
  return std::filesystem::exists(path) ? path : name;
}

DriverCalls start_driver(const kit::Options& options) {
  try {
    const DriverCalls calls = bind_driver(VendorLibrary(locate(options, "driver", "libcuda.so.1")));
    check(calls.initialise(0), "starting the driver");
    return calls;
  } catch (const LoadError& error) {
    throw kit::Error(ENGINE_REASON_NO_DEVICE, error.what());
  }
}

}  // namespace

std::vector<kit::OptionDescription> describe_options() {
  return {{"tier", "the newest generation of kernels to use: 70, 75, 80 or 90"},
          {"driver", "the driver's library"},
          {"nvrtc", "the NVRTC library"},
          {"cublas", "the cuBLAS library, or none"},
          {"curand", "the cuRAND library, or none"}};
}

void list_devices(const kit::Host& /*host*/, const kit::Options& options, kit::Findings& findings) {
  const DriverCalls calls = start_driver(options);
  int count = 0;
  check(calls.count(&count), "counting the cards");
  for (int i = 0; i < count; ++i) {
    char name[256] = {};
    size_t total = 0;
    size_t free = 0;
    const PrimaryContext context(calls, i);
    context.make_current();
    check(calls.name(name, sizeof name, i), "naming a card");
    check(calls.memory_info(&free, &total), "reading the free memory");
    findings.devices.push_back({kit::DeviceKind::discrete_gpu, name, "", {}, total, free, 100, false, 64, 2048});
  }
}

std::unique_ptr<Gpu> start_gpu(const kit::Host& host, const kit::Options& options, uint32_t device) {
  GpuSetup setup{start_driver(options), static_cast<int>(device)};
  const auto read = [&](int attribute) {
    int value = 0;
    check(setup.calls.attribute(&value, attribute, setup.device), "reading an attribute");
    return value;
  };
  const int architecture = 10 * read(attribute::major_capability) + read(attribute::minor_capability);
  setup.target =
      cap_target({tier_of(architecture), read(attribute::multiprocessors), read(attribute::block_shared_bytes)},
                 options.contains("tier") ? std::stoi(options.at("tier")) : 90);
  const std::string nvrtc = locate(options, "nvrtc", "libnvrtc.so.13");
  setup.toolchain = {nvrtc, Nvrtc(nvrtc).version(), "", {architecture}};
  setup.blas_path = locate(options, "cublas", "libcublas.so.13");
  setup.random_path = locate(options, "curand", "libcurand.so.10");
  return make_gpu(host, setup);
}

}  // namespace engine::cuda
