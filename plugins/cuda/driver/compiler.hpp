#pragma once

#include <string>
#include <tuple>
#include <vector>

namespace engine::cuda {

/// One file of kernels/ with the macros that specialise it.
struct ModuleSpec {
  std::string file;                  ///< such as "product.cu"
  std::vector<std::string> defines;  ///< such as "FORMAT=q4_k"

  bool operator<(const ModuleSpec& other) const {
    return std::tie(file, defines) < std::tie(other.file, other.defines);
  }
};

/// What kernels may use. An option can cap it below what the card has.
struct Target {
  int tier = 0;  ///< the generation of instructions: 70, 75, 80 or 90
  int multiprocessors = 0;
  int block_shared_bytes = 0;  ///< the most that one block may have
};

/// NVRTC behind a cache on disk.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// An image for cuModuleLoadData, compiled with TIER set to the target's. Thread-safe.
  virtual std::string compile(const ModuleSpec& spec) const = 0;
};

}  // namespace engine::cuda
