// The plugin declares NVIDIA's interfaces itself. These tests hold them against NVIDIA's headers.
#include <gtest/gtest.h>

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>) && __has_include(<cublas_v2.h>) && __has_include(<curand.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <curand.h>
#include <nvrtc.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 11080
#include <type_traits>

#include "plugins/cuda/driver/device_api.hpp"
#include "plugins/cuda/driver/math_libraries.hpp"
#include "plugins/cuda/driver/nvrtc.hpp"

namespace engine::cuda {
namespace {

// A type as the calling convention sees it: handles are alike, and so are an enum and an int.
template <typename Type>
std::string shape() {
  if constexpr (std::is_pointer_v<Type>) {
    return shape<std::remove_cv_t<std::remove_pointer_t<Type>>>() + "*";
  } else if constexpr (!requires { sizeof(Type); }) {
    return "opaque";
  } else {
    return (std::is_floating_point_v<Type> ? "float"
            : std::is_class_v<Type>        ? "struct"
                                           : "integer") +
           std::to_string(sizeof(Type));
  }
}

template <typename Return, typename... Parameters>
std::string signature(Return (* /*function*/)(Parameters...)) {
  return (shape<Return>() + ... + (" " + shape<Parameters>()));
}

// The header overloads this name for C++. The cast fails to compile unless it declares this form.
using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                                cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

TEST(Declarations, FunctionsTakeWhatTheHeadersSay) {
  using Declared = decltype(static_cast<Gemm>(&::cublasGemmEx));
  constexpr Declared cublasGemmEx = nullptr;  // hides the overloads
#define EXPECT_SAME_CALL(member, symbol, parameters) \
  EXPECT_EQ(signature(calls.member), signature(std::decay_t<decltype(symbol)>())) << #symbol;
  {
    const DriverCalls calls;
    ENGINE_CUDA_DRIVER_CALLS(EXPECT_SAME_CALL)
    ENGINE_CUDA_DEVICE_CALLS(EXPECT_SAME_CALL)
  }
  {
    const struct {
      ENGINE_CUDA_NVRTC_CALLS(ENGINE_CUDA_DECLARE_CALL)
    } calls;
    ENGINE_CUDA_NVRTC_CALLS(EXPECT_SAME_CALL)
  }
  {
    const BlasCalls calls;
    ENGINE_CUDA_BLAS_CALLS(EXPECT_SAME_CALL)
  }
  const RandomCalls calls;
  ENGINE_CUDA_RANDOM_CALLS(EXPECT_SAME_CALL)
}

// cuda.h renames cuMemAlloc to cuMemAlloc_v2, while the library still exports the old function under the bare name.
TEST(Declarations, NoSymbolIsASupersededOne){
#define EXPANDED(symbol) #symbol
#define EXPECT_CURRENT(member, symbol, parameters) EXPECT_STREQ(#symbol, EXPANDED(symbol));
    ENGINE_CUDA_DRIVER_CALLS(EXPECT_CURRENT) ENGINE_CUDA_DEVICE_CALLS(EXPECT_CURRENT)
        ENGINE_CUDA_BLAS_CALLS(EXPECT_CURRENT)}

TEST(Declarations, ConstantsHaveTheHeadersValues) {
#define RESULT_PAIR(name, vendor_name, value) {result::name, CUDA_ERROR_##vendor_name},
#define ATTRIBUTE_PAIR(name, vendor_name, value) {attribute::name, CU_DEVICE_ATTRIBUTE_##vendor_name},
  const std::pair<int64_t, int64_t> pairs[] = {
      {stream_non_blocking, CU_STREAM_NON_BLOCKING},
      {event_disable_timing, CU_EVENT_DISABLE_TIMING},
      {host_alloc_device_map, CU_MEMHOSTALLOC_DEVICEMAP},
      {capture_thread_local, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL},
      {function_max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {function_shared_carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
      {launch_programmatic_serialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {compute_mode_prohibited, CU_COMPUTEMODE_PROHIBITED},
      {compute_mode_exclusive, CU_COMPUTEMODE_EXCLUSIVE_PROCESS},
      {nvrtc_builtin_operation_failure, NVRTC_ERROR_BUILTIN_OPERATION_FAILURE},
      {property_major_version, MAJOR_VERSION},
      {property_minor_version, MINOR_VERSION},
      {blas_as_stored, CUBLAS_OP_N},
      {blas_transposed, CUBLAS_OP_T},
      {blas_type_f32, CUDA_R_32F},
      {blas_type_f16, CUDA_R_16F},
      {blas_type_bf16, CUDA_R_16BF},
      {blas_compute_f32, CUBLAS_COMPUTE_32F},
      {blas_default_algorithm, CUBLAS_GEMM_DEFAULT},
      {blas_allocation_failed, CUBLAS_STATUS_ALLOC_FAILED},
      {generator_philox, CURAND_RNG_PSEUDO_PHILOX4_32_10},
      {generator_allocation_failed, CURAND_STATUS_ALLOCATION_FAILED},
      ENGINE_CUDA_RESULTS(RESULT_PAIR) ENGINE_CUDA_ATTRIBUTES(ATTRIBUTE_PAIR)};
  for (const auto& pair : pairs) EXPECT_EQ(pair.first, pair.second) << "pair " << &pair - pairs;
}

TEST(Declarations, StructsHaveTheHeadersLayout) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfig, grid), offsetof(CUlaunchConfig, gridDimX));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

}  // namespace
}  // namespace engine::cuda

#else

TEST(Declarations, MatchTheHeaders) { GTEST_SKIP() << "no headers of CUDA 11.8 or later; set ENGINE_CUDA_HEADERS"; }

#endif
