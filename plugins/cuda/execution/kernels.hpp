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

/// Whether a multiprocessor holds a block of the running kernel and one of the next, each with half its shared memory.
inline bool holds_two_kernels(const Target& target) {
  return target.tier >= 90 && target.block_shared_bytes >= 200 * 1024;
}

class Launcher {
 public:
  /// Each kernel starts when the one in front of it has ended.
  Launcher(const Driver& driver, StreamHandle stream) : driver_(driver), stream_(stream) {}

  /// From now on a kernel may start sooner, if the card allows it (see kernels/primitives.cuh).
  void overlap(const Target& target, size_t tokens);

  /// Does nothing for an empty grid.
  template <typename Parameters>
  void operator()(const Kernel* kernel, const Grid& grid, Parameters parameters) {
    launch(*kernel, grid, &parameters, grid.x);
  }

  /// The same for a kernel that calls `is_spare`.
  ///
  /// A product's blocks start wherever there is room. If a small kernel has left the room uneven, some multiprocessor
  /// gets two of them, and the product takes up to twice as long. So a small kernel takes one place on each.
  template <typename Parameters>
  void evenly(const Kernel* kernel, const Grid& grid, Parameters parameters) {
    launch(*kernel, spread(grid), &parameters, grid.x);
  }

  /// The next kernel starts only when all before it has ended.
  void fence() { fenced_ = true; }

  StreamHandle stream() const { return stream_; }

 private:
  Grid spread(Grid grid) const;
  void launch(const Kernel& kernel, const Grid& grid, void* parameters, size_t working_blocks);

  const Driver& driver_;
  StreamHandle stream_;
  bool overlap_ = false;
  bool fenced_ = true;
  size_t places_ = 0;
  int place_bytes_ = 0;
};

}  // namespace engine::cuda
