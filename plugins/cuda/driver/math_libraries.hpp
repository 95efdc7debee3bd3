// cuBLAS and cuRAND, which the plugin uses where they are installed.
#pragma once

#include <string>

#include "plugins/cuda/driver/gpu.hpp"
#include "plugins/cuda/driver/vendor_library.hpp"

namespace engine::cuda {

using BlasHandle = struct BlasState*;
using GeneratorHandle = struct GeneratorState*;

constexpr int property_major_version = 0;
constexpr int property_minor_version = 1;
constexpr int blas_as_stored = 0;
constexpr int blas_transposed = 1;
constexpr int blas_type_f32 = 0;
constexpr int blas_type_f16 = 2;
constexpr int blas_type_bf16 = 14;
constexpr int blas_compute_f32 = 68;
constexpr int blas_default_algorithm = -1;
constexpr int blas_allocation_failed = 3;
constexpr int generator_philox = 161;
constexpr int generator_allocation_failed = 102;

#define ENGINE_CUDA_BLAS_CALLS(X)                                                                                 \
  X(get_property, cublasGetProperty, (int, int*))                                                                 \
  X(get_lt_property, cublasLtGetProperty, (int, int*))                                                            \
  X(create, cublasCreate_v2, (BlasHandle*))                                                                       \
  X(destroy, cublasDestroy_v2, (BlasHandle))                                                                      \
  X(set_stream, cublasSetStream_v2, (BlasHandle, StreamHandle))                                                   \
  X(multiply, cublasGemmEx,                                                                                       \
    (BlasHandle, int, int, int, int, int, const void*, const void*, int, int, const void*, int, int, const void*, \
     void*, int, int, int, int))

#define ENGINE_CUDA_RANDOM_CALLS(X)                                                      \
  X(get_version, curandGetVersion, (int*))                                               \
  X(create, curandCreateGenerator, (GeneratorHandle*, int))                              \
  X(destroy, curandDestroyGenerator, (GeneratorHandle))                                  \
  X(set_stream, curandSetStream, (GeneratorHandle, StreamHandle))                        \
  X(set_seed, curandSetPseudoRandomGeneratorSeed, (GeneratorHandle, unsigned long long)) \
  X(set_offset, curandSetGeneratorOffset, (GeneratorHandle, unsigned long long))         \
  X(generate_uniform, curandGenerateUniform, (GeneratorHandle, float*, size_t))

struct BlasCalls {
  ENGINE_CUDA_BLAS_CALLS(ENGINE_CUDA_DECLARE_CALL)
  int version = 0;  ///< 1000 * major + 10 * minor
};

struct RandomCalls {
  ENGINE_CUDA_RANDOM_CALLS(ENGINE_CUDA_DECLARE_CALL)
  int version = 0;  ///< 1000 * major + 100 * minor + patch
};

/// These throw a LoadError.
BlasCalls load_blas(const std::string& path);
RandomCalls load_random(const std::string& path);

/// A cuBLAS handle in the current context.
class Blas {
 public:
  explicit Blas(const BlasCalls& calls);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void multiply(const BlasProduct& product, StreamHandle stream);

 private:
  BlasCalls calls_;
  BlasHandle handle_ = nullptr;
};

/// A cuRAND generator in the current context.
class RandomGenerator {
 public:
  explicit RandomGenerator(const RandomCalls& calls);
  ~RandomGenerator();
  RandomGenerator(const RandomGenerator&) = delete;
  RandomGenerator& operator=(const RandomGenerator&) = delete;

  /// The first `count` numbers of the seed's stream.
  void generate_uniform(Address output, size_t count, uint64_t seed, StreamHandle stream);

 private:
  RandomCalls calls_;
  GeneratorHandle handle_ = nullptr;
};

}  // namespace engine::cuda
