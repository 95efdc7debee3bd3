// Naming kernels, compiling them together, and launching them.
#pragma once

#include <engine/kit/plugin.hpp>
#include <map>
#include <set>
#include <string>

#include "plugins/cuda/driver/gpu.hpp"
#include "plugins/cuda/execution/resources.hpp"

namespace engine::cuda {

struct Kernel {
  int most_shared_bytes = 0;
  FunctionHandle function = nullptr;
};

/// The modules loaded on a card. They outlive a model, so that the next one finds them.
using Modules = std::map<ModuleSpec, Module>;

/// The kernels that a model needs. All are compiled before its first step.
class KernelSet {
 public:
  /// The kernel can be launched after `load`, with up to that much dynamic shared memory.
  const Kernel* need(const ModuleSpec& module, const std::string& name, int shared_bytes = 0);

  std::set<ModuleSpec> modules() const;
  void load(const Gpu& gpu, const kit::Host& host, Modules& loaded);

 private:
  std::map<std::pair<ModuleSpec, std::string>, Kernel> kernels_;
};

/// "NAME=value"
std::string define(const char* name, int value);

struct Grid {
  size_t x = 1;
  size_t y = 1;
  int threads = 256;
  int shared_bytes = 0;
};

class Launcher {
 public:
  /// With `overlap`, each kernel may start before the one in front of it has ended (see kernels/primitives.cuh).
  Launcher(const Driver& driver, StreamHandle stream, bool overlap)
      : driver_(driver), stream_(stream), overlap_(overlap) {}

  /// Does nothing for an empty grid.
  template <typename Parameters>
  void operator()(const Kernel* kernel, const Grid& grid, Parameters parameters) {
    launch(*kernel, grid, &parameters);
  }

  /// The next kernel starts only when all before it has ended.
  void fence() { fenced_ = true; }

  StreamHandle stream() const { return stream_; }

 private:
  void launch(const Kernel& kernel, const Grid& grid, void* parameters);

  const Driver& driver_;
  StreamHandle stream_;
  bool overlap_;
  bool fenced_ = true;
};

}  // namespace engine::cuda
