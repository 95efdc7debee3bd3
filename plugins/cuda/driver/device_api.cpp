#include "plugins/cuda/driver/device_api.hpp"

#include <engine/kit/error.hpp>

#include "platform/names.hpp"

namespace engine::cuda {
namespace {

// After one of these, every call in the context fails.
bool ruins_context(Result code) {
  return code == result::ecc_uncorrectable || code == result::illegal_address || code == result::launch_timeout ||
         code == result::context_is_destroyed || code == result::assertion || code == result::unknown ||
         (code >= result::hardware_stack_error && code <= result::launch_failed);
}

}  // namespace

DriverCalls bind_driver(const VendorLibrary& library) {
  DriverCalls calls;
  ENGINE_CUDA_DEVICE_CALLS(ENGINE_CUDA_REQUIRE_CALL)
  ENGINE_CUDA_DRIVER_CALLS(ENGINE_CUDA_REQUIRE_CALL)
  return calls;
}

std::string describe_result(Result code) {
#define ENGINE_CUDA_NAME(name, vendor_name, value) {value, "CUDA_ERROR_" #vendor_name " (" #value ")"},
  static constexpr std::pair<Result, const char*> names[] = {ENGINE_CUDA_RESULTS(ENGINE_CUDA_NAME)};
#undef ENGINE_CUDA_NAME
  for (const auto& [value, name] : names) {
    if (value == code) return name;
  }
  return "CUDA error " + std::to_string(code);
}

void check(Result result, const char* doing) {
  if (result == 0) return;
  const std::string message = doing + (" failed with " + describe_result(result));
  if (result == result::out_of_memory) {
    throw kit::Error(ENGINE_REASON_OUT_OF_MEMORY, message,
                     "Stop other programs that use the card, or choose a smaller model or context.", result);
  }
  if (ruins_context(result)) {
    throw kit::Error(ENGINE_REASON_DEVICE_LOST, message,
                     platform::is_windows
                         ? "Start again. If it recurs, look for nvlddmkm in the Event Viewer."
                         : "Start again. If it recurs, look for Xid lines in the output of `sudo dmesg`.",
                     result);
  }
  throw kit::Error("driver_error", message, "", result);
}

PrimaryContext::PrimaryContext(const DriverCalls& calls, int device) : calls_(calls), device_(device) {
  check(calls.retain_context(&handle_, device), "creating a context");
}

PrimaryContext::~PrimaryContext() { calls_.release_context(device_); }

void PrimaryContext::make_current() const { check(calls_.set_context(handle_), "binding the context"); }

}  // namespace engine::cuda
