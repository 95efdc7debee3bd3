// The part of the CUDA driver API that the plugin calls, declared here so that it builds without a toolkit. Every entry
// point exists since CUDA 11.8.
#pragma once

#include <cstddef>
#include <cstdint>

namespace engine::cuda {

using Result = int;
using Address = unsigned long long;
using ContextHandle = struct CUctx_st*;
using ModuleHandle = struct CUmod_st*;
using FunctionHandle = struct CUfunc_st*;
using StreamHandle = struct CUstream_st*;
using EventHandle = struct CUevent_st*;
using GraphHandle = struct CUgraph_st*;
using GraphExecHandle = struct CUgraphExec_st*;

constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_disable_timing = 2;
constexpr unsigned host_alloc_device_map = 2;
constexpr int capture_thread_local = 1;
constexpr int function_max_dynamic_shared_bytes = 8;
constexpr int function_shared_carveout = 9;
constexpr int launch_programmatic_serialization = 6;

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(member, exported symbol, parameters)
#define ENGINE_CUDA_DRIVER_CALLS(X)                                                                      \
  X(set_context, cuCtxSetCurrent, (ContextHandle))                                                       \
  X(memory_info, cuMemGetInfo_v2, (size_t*, size_t*))                                                    \
  X(allocate, cuMemAlloc_v2, (Address*, size_t))                                                         \
  X(free, cuMemFree_v2, (Address))                                                                       \
  X(allocate_host, cuMemHostAlloc, (void**, size_t, unsigned))                                           \
  X(free_host, cuMemFreeHost, (void*))                                                                   \
  X(map_host, cuMemHostGetDevicePointer_v2, (Address*, void*, unsigned))                                 \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, (Address, const void*, size_t, StreamHandle))                  \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, (void*, Address, size_t, StreamHandle))                          \
  X(copy_on_device, cuMemcpyDtoDAsync_v2, (Address, Address, size_t, StreamHandle))                      \
  X(fill, cuMemsetD8Async, (Address, unsigned char, size_t, StreamHandle))                               \
  X(create_stream, cuStreamCreate, (StreamHandle*, unsigned))                                            \
  X(destroy_stream, cuStreamDestroy_v2, (StreamHandle))                                                  \
  X(wait_for_stream, cuStreamSynchronize, (StreamHandle))                                                \
  X(create_event, cuEventCreate, (EventHandle*, unsigned))                                               \
  X(destroy_event, cuEventDestroy_v2, (EventHandle))                                                     \
  X(record_event, cuEventRecord, (EventHandle, StreamHandle))                                            \
  X(wait_for_event, cuEventSynchronize, (EventHandle))                                                   \
  X(load_module, cuModuleLoadData, (ModuleHandle*, const void*))                                         \
  X(unload_module, cuModuleUnload, (ModuleHandle))                                                       \
  X(get_function, cuModuleGetFunction, (FunctionHandle*, ModuleHandle, const char*))                     \
  X(set_function_attribute, cuFuncSetAttribute, (FunctionHandle, int, int))                              \
  X(launch, cuLaunchKernelEx, (const LaunchConfig*, FunctionHandle, void**, void**))                     \
  X(begin_capture, cuStreamBeginCapture_v2, (StreamHandle, int))                                         \
  X(end_capture, cuStreamEndCapture, (StreamHandle, GraphHandle*))                                       \
  X(instantiate_graph, cuGraphInstantiateWithFlags, (GraphExecHandle*, GraphHandle, unsigned long long)) \
  X(launch_graph, cuGraphLaunch, (GraphExecHandle, StreamHandle))                                        \
  X(destroy_graph, cuGraphDestroy, (GraphHandle))                                                        \
  X(destroy_graph_exec, cuGraphExecDestroy, (GraphExecHandle))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list
struct Driver {
#define ENGINE_CUDA_MEMBER(member, symbol, parameters) Result(*member) parameters = nullptr;
  ENGINE_CUDA_DRIVER_CALLS(ENGINE_CUDA_MEMBER)
#undef ENGINE_CUDA_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)

/// Throws a kit::Error that names what was being done, unless the call succeeded. Running out of memory has the reason
/// `out_of_memory`, and a fault that ruins the context `device_lost`.
void check(Result result, const char* doing);

}  // namespace engine::cuda
