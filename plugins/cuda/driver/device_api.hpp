// The calls of the CUDA driver API that find and start a card.
#pragma once

#include <string>

#include "plugins/cuda/driver/driver_api.hpp"
#include "plugins/cuda/driver/vendor_library.hpp"

namespace engine::cuda {

// X(our name, the name in cuda.h after CUDA_ERROR_, value). The stub library cannot name its own errors.
#define ENGINE_CUDA_RESULTS(X)                                           \
  X(invalid_value, INVALID_VALUE, 1)                                     \
  X(out_of_memory, OUT_OF_MEMORY, 2)                                     \
  X(not_initialized, NOT_INITIALIZED, 3)                                 \
  X(deinitialized, DEINITIALIZED, 4)                                     \
  X(stub_library, STUB_LIBRARY, 34)                                      \
  X(device_unavailable, DEVICE_UNAVAILABLE, 46)                          \
  X(no_device, NO_DEVICE, 100)                                           \
  X(invalid_device, INVALID_DEVICE, 101)                                 \
  X(invalid_image, INVALID_IMAGE, 200)                                   \
  X(invalid_context, INVALID_CONTEXT, 201)                               \
  X(no_binary_for_gpu, NO_BINARY_FOR_GPU, 209)                           \
  X(ecc_uncorrectable, ECC_UNCORRECTABLE, 214)                           \
  X(invalid_ptx, INVALID_PTX, 218)                                       \
  X(jit_compiler_not_found, JIT_COMPILER_NOT_FOUND, 221)                 \
  X(unsupported_ptx_version, UNSUPPORTED_PTX_VERSION, 222)               \
  X(operating_system, OPERATING_SYSTEM, 304)                             \
  X(invalid_handle, INVALID_HANDLE, 400)                                 \
  X(not_found, NOT_FOUND, 500)                                           \
  X(illegal_address, ILLEGAL_ADDRESS, 700)                               \
  X(launch_out_of_resources, LAUNCH_OUT_OF_RESOURCES, 701)               \
  X(launch_timeout, LAUNCH_TIMEOUT, 702)                                 \
  X(context_is_destroyed, CONTEXT_IS_DESTROYED, 709)                     \
  X(assertion, ASSERT, 710)                                              \
  X(hardware_stack_error, HARDWARE_STACK_ERROR, 714)                     \
  X(illegal_instruction, ILLEGAL_INSTRUCTION, 715)                       \
  X(misaligned_address, MISALIGNED_ADDRESS, 716)                         \
  X(invalid_address_space, INVALID_ADDRESS_SPACE, 717)                   \
  X(invalid_pc, INVALID_PC, 718)                                         \
  X(launch_failed, LAUNCH_FAILED, 719)                                   \
  X(not_permitted, NOT_PERMITTED, 800)                                   \
  X(not_supported, NOT_SUPPORTED, 801)                                   \
  X(system_not_ready, SYSTEM_NOT_READY, 802)                             \
  X(system_driver_mismatch, SYSTEM_DRIVER_MISMATCH, 803)                 \
  X(compat_not_supported_on_device, COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
  X(stream_capture_unsupported, STREAM_CAPTURE_UNSUPPORTED, 900)         \
  X(stream_capture_invalidated, STREAM_CAPTURE_INVALIDATED, 901)         \
  X(unknown, UNKNOWN, 999)

// X(our name, the name in cuda.h after CU_DEVICE_ATTRIBUTE_, value)
#define ENGINE_CUDA_ATTRIBUTES(X)                   \
  X(multiprocessors, MULTIPROCESSOR_COUNT, 16)      \
  X(integrated, INTEGRATED, 18)                     \
  X(compute_mode, COMPUTE_MODE, 20)                 \
  X(major_capability, COMPUTE_CAPABILITY_MAJOR, 75) \
  X(minor_capability, COMPUTE_CAPABILITY_MINOR, 76) \
  X(block_shared_bytes, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)

// NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument is the name being declared
#define ENGINE_CUDA_CONSTANT(name, vendor_name, value) constexpr int name = value;
namespace result {
ENGINE_CUDA_RESULTS(ENGINE_CUDA_CONSTANT)
}
namespace attribute {
ENGINE_CUDA_ATTRIBUTES(ENGINE_CUDA_CONSTANT)
}
#undef ENGINE_CUDA_CONSTANT

constexpr int compute_mode_prohibited = 2;
constexpr int compute_mode_exclusive = 3;

struct Uuid {
  unsigned char bytes[16];
};

#define ENGINE_CUDA_DEVICE_CALLS(X)                                  \
  X(initialise, cuInit, (unsigned))                                  \
  X(version, cuDriverGetVersion, (int*))                             \
  X(count, cuDeviceGetCount, (int*))                                 \
  X(get, cuDeviceGet, (int*, int))                                   \
  X(name, cuDeviceGetName, (char*, int, int))                        \
  X(attribute, cuDeviceGetAttribute, (int*, int, int))               \
  X(uuid, cuDeviceGetUuid_v2, (Uuid*, int))                          \
  X(pci_address, cuDeviceGetPCIBusId, (char*, int, int))             \
  X(total_memory, cuDeviceTotalMem_v2, (size_t*, int))               \
  X(retain_context, cuDevicePrimaryCtxRetain, (ContextHandle*, int)) \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (int))

struct DriverCalls : Driver {
  ENGINE_CUDA_DEVICE_CALLS(ENGINE_CUDA_DECLARE_CALL)
};

/// Throws a LoadError that names the first function that is missing.
DriverCalls bind_driver(const VendorLibrary& library);

/// "CUDA_ERROR_NO_DEVICE (100)"
std::string describe_result(Result code);

/// A hold on a card's primary context.
class PrimaryContext {
 public:
  /// Throws as `check` does, with the driver's result as the vendor code.
  PrimaryContext(const DriverCalls& calls, int device);
  ~PrimaryContext();
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;

  void make_current() const;

 private:
  const DriverCalls& calls_;
  int device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace engine::cuda
