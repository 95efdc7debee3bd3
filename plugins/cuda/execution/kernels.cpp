#include "plugins/cuda/execution/kernels.hpp"

#include <mutex>

#include "platform/parallel.hpp"

namespace engine::cuda {
namespace {

// Three such blocks do not fit a multiprocessor.
int place_bytes(const Target& target) { return holds_two_kernels(target) ? target.block_shared_bytes / 3 : 0; }

}  // namespace

const Kernel* KernelSet::need(const ModuleSpec& module, const std::string& name, int shared_bytes) {
  Kernel& kernel = kernels_[{module, name}];
  kernel.most_shared_bytes = std::max(kernel.most_shared_bytes, shared_bytes);
  return &kernel;
}

std::set<ModuleSpec> KernelSet::modules() const {
  std::set<ModuleSpec> specs;
  for (const auto& [key, kernel] : kernels_) specs.insert(key.first);
  return specs;
}

void KernelSet::load(const Gpu& gpu, const kit::Host& host, Modules& loaded) {
  std::vector<ModuleSpec> missing;
  for (const ModuleSpec& spec : modules()) {
    if (!loaded.contains(spec)) missing.push_back(spec);
  }

  std::vector<std::string> images(missing.size());
  std::mutex progress;
  size_t done = 0;
  platform::for_each_in_parallel(missing.size(), host.threads() > 0 ? host.threads() : missing.size(), [&] {
    return [&](size_t i) {
      images[i] = gpu.compiler().compile(missing[i]);
      const std::lock_guard lock(progress);
      host.progress("compiling kernels", ++done, missing.size());
    };
  });

  const Driver& driver = gpu.driver();
  for (size_t i = 0; i < missing.size(); ++i) {
    ModuleHandle module = nullptr;
    check(driver.load_module(&module, images[i].data()), ("loading " + missing[i].file).c_str());
    loaded.emplace(missing[i], Module(module, driver.unload_module));
  }
  for (auto& [key, kernel] : kernels_) {
    const std::string doing = "preparing the kernel " + key.second;
    check(driver.get_function(&kernel.function, loaded.at(key.first).get(), key.second.c_str()), doing.c_str());
    check(driver.set_function_attribute(kernel.function, function_max_dynamic_shared_bytes,
                                        std::max(kernel.most_shared_bytes, place_bytes(gpu.target()))),
          doing.c_str());
    // Kernels that split shared memory and L1 differently cannot share a multiprocessor.
    check(driver.set_function_attribute(kernel.function, function_shared_carveout, 100), doing.c_str());
  }
}

std::string define(const char* name, int value) { return name + ("=" + std::to_string(value)); }

void Launcher::overlap(const Target& target, size_t tokens) {
  constexpr size_t most_paired_tokens = 16;  // a product of more takes a whole multiprocessor
  overlap_ = target.tier >= 90;
  place_bytes_ = place_bytes(target);
  places_ = place_bytes_ > 0 && tokens <= most_paired_tokens ? target.multiprocessors : 0;
}

Grid Launcher::spread(Grid grid) const {
  if (grid.y != 1 || grid.x > places_) return grid;
  return {places_, 1, grid.threads, std::max(grid.shared_bytes, place_bytes_)};
}

void Launcher::launch(const Kernel& kernel, const Grid& grid, void* parameters, size_t working_blocks) {
  if (working_blocks == 0 || grid.y == 0) return;
  auto blocks = static_cast<unsigned>(working_blocks);
  void* arguments[] = {parameters, &blocks};  // the driver reads only as many as the kernel takes
  LaunchAttribute overlap{launch_programmatic_serialization, {1}};
  const LaunchConfig config{{static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y), 1},
                            {static_cast<unsigned>(grid.threads), 1, 1},
                            static_cast<unsigned>(grid.shared_bytes),
                            stream_,
                            &overlap,
                            overlap_ && !fenced_ ? 1U : 0U};
  fenced_ = false;
  check(driver_.launch(&config, kernel.function, arguments, nullptr), "launching a kernel");
}

}  // namespace engine::cuda
