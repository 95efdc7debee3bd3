#pragma once

#include <span>
#include <string>
#include <vector>

#include "plugins/cuda/driver/kernel_sources.hpp"
#include "plugins/cuda/driver/vendor_library.hpp"

namespace engine::cuda {

using NvrtcProgram = struct NvrtcProgramState*;
constexpr int nvrtc_builtin_operation_failure = 7;

#define ENGINE_CUDA_NVRTC_CALLS(X)                                                          \
  X(version, nvrtcVersion, (int*, int*))                                                    \
  X(count_architectures, nvrtcGetNumSupportedArchs, (int*))                                 \
  X(get_architectures, nvrtcGetSupportedArchs, (int*))                                      \
  X(create, nvrtcCreateProgram,                                                             \
    (NvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(destroy, nvrtcDestroyProgram, (NvrtcProgram*))                                          \
  X(compile, nvrtcCompileProgram, (NvrtcProgram, int, const char* const*))                  \
  X(log_size, nvrtcGetProgramLogSize, (NvrtcProgram, size_t*))                              \
  X(get_log, nvrtcGetProgramLog, (NvrtcProgram, char*))                                     \
  X(cubin_size, nvrtcGetCUBINSize, (NvrtcProgram, size_t*))                                 \
  X(get_cubin, nvrtcGetCUBIN, (NvrtcProgram, char*))                                        \
  X(ptx_size, nvrtcGetPTXSize, (NvrtcProgram, size_t*))                                     \
  X(get_ptx, nvrtcGetPTX, (NvrtcProgram, char*))

/// What NVRTC is to produce.
struct CodeTarget {
  int architecture = 0;  ///< 86 for sm_86
  bool ptx = false;      ///< for the driver to finish; else a CUBIN

  /// "sm_86" or "compute_86"
  std::string name() const { return (ptx ? "compute_" : "sm_") + std::to_string(architecture); }
};

/// NVIDIA's run-time compiler. Thread-safe.
class Nvrtc {
 public:
  struct Output {
    int status = 0;
    std::string image;
    std::string log;
  };

  /// Loads the builtins beside it too. Throws a LoadError.
  explicit Nvrtc(const std::string& path);

  /// 1000 * major + 10 * minor, as the driver counts.
  int version() const { return version_; }

  /// Ascending.
  std::vector<int> architectures() const;

  Output compile(const SourceFile& source, std::span<const SourceFile> headers, const CodeTarget& target,
                 std::vector<std::string> options) const;

 private:
  struct Calls {
    ENGINE_CUDA_NVRTC_CALLS(ENGINE_CUDA_DECLARE_CALL)
  };

  Calls calls_;
  int version_ = 0;
};

}  // namespace engine::cuda
