// The instructions that the kernels use, as inline PTX, so that NVRTC needs no headers. TIER is the generation whose
// instructions may be used: 70, 75, 80 or 90.
#pragma once

#include "parameters.cuh"

using namespace engine::kernels;

#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define UNROLL _Pragma("unroll")
#define INLINE __device__ __forceinline__

constexpr u32 all_lanes = 0xFFFFFFFFu;

constexpr int larger(int a, int b) { return a > b ? a : b; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }

INLINE float infinity() { return __int_as_float(0x7F800000); }
INLINE int lane_index() { return threadIdx.x % warp_size; }

// The shuffle tells ptxas that the value is the same in every lane.
INLINE int warp_index() { return __shfl_sync(all_lanes, threadIdx.x / warp_size, 0); }

INLINE void prefetch(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

// __byte_perm without its masking, for selectors that are known to be below 8.
INLINE u32 pick_bytes(u32 low, u32 high, u32 selectors) {
  u32 bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}

// ---- Dependent launch. A kernel may start while those before it still run. Until it has waited it writes nothing, and
// reads only constants, the step's description and cache entries of earlier steps. ----

INLINE void let_next_kernel_start() {
#if TIER >= 90
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE void wait_for_earlier_kernels() {
#if TIER >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

INLINE void begin_kernel() {
  let_next_kernel_start();
  wait_for_earlier_kernels();
}

// A small kernel may be launched with a block for every multiprocessor, of which only `blocks` have work; see Launcher.
INLINE bool is_spare(u32 blocks) {
  if (blockIdx.x < blocks) return false;
  begin_kernel();
  return true;
}

// ---- 16-bit floats, alone and in pairs ----

constexpr float largest_f16 = 65504;

INLINE float from_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE u16 to_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE u32 pack_f16(float low, float high) {
#if TIER >= 80
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_f16(low) | u32{to_f16(high)} << 16;
#endif
}

INLINE u32 pack_16(float low, float high, bool bf16) {
#if TIER >= 80
  if (bf16) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif
  return pack_f16(low, high);
}

INLINE u32 multiply_add_f16(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// Eight neighbours in a row: the unit in which weights and activations move.
struct Octet {
  float at[8];

  INLINE uint4 pack(float scale, bool bf16) const {
    return {pack_16(at[0] * scale, at[1] * scale, bf16), pack_16(at[2] * scale, at[3] * scale, bf16),
            pack_16(at[4] * scale, at[5] * scale, bf16), pack_16(at[6] * scale, at[7] * scale, bf16)};
  }
};

// Columns past the row's end read as zero.
INLINE Octet load_unaligned(const float* row, int column, int width) {
  Octet octet;
  UNROLL for (int i = 0; i < 8; ++i) octet.at[i] = column + i < width ? row[column + i] : 0;
  return octet;
}

INLINE Octet load_octet(const float* row, int column, int width) {
  if (width % 8 != 0) return load_unaligned(row, column, width);
  if (column >= width) return {};
  const float4 a = *reinterpret_cast<const float4*>(row + column);
  const float4 b = *reinterpret_cast<const float4*>(row + column + 4);
  return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

INLINE void store_octet(float* row, int column, int width, const Octet& x) {
  if (width % 8 == 0) {
    reinterpret_cast<float4*>(row + column)[0] = {x.at[0], x.at[1], x.at[2], x.at[3]};
    reinterpret_cast<float4*>(row + column)[1] = {x.at[4], x.at[5], x.at[6], x.at[7]};
  } else {
    UNROLL for (int i = 0; i < 8; ++i) {
      if (column + i < width) row[column + i] = x.at[i];
    }
  }
}

// ---- Copies to shared memory, asynchronous from tier 80 on ----

INLINE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

INLINE void copy_16(void* shared, const void* global) {
#if TIER >= 80
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global) : "memory");
#else
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

INLINE void copy_16_or_zeros(void* shared, const void* global, bool present) {
#if TIER >= 80
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(present ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(shared) = present ? *static_cast<const uint4*>(global) : uint4{};
#endif
}

INLINE void commit_copies() {
#if TIER >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most `pending` of this thread's groups of copies are unfinished.
template <int pending>
INLINE void wait_for_copies() {
#if TIER >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

// ---- Tier 90's bulk copies: one thread asks for them, and they complete a phase of a barrier ----

INLINE void start_barrier(u64* barrier) {
#if TIER >= 90
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(barrier)) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

INLINE void expect_bytes(u64* barrier, int bytes) {
#if TIER >= 90
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
#endif
}

// Hopper's NVRTCs know only the cluster's form, which on sm_120 is a slow call that takes gigabytes of stack.
#if __CUDA_ARCH__ >= 1000
#define BULK_TARGET "cta"
#else
#define BULK_TARGET "cluster"
#endif

// Weights pass by once a step. Marked to leave L2 first, they do not push out code and activations.
INLINE void stream_bytes(void* shared, const void* global, int bytes, u64* barrier) {
#if TIER >= 90
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.bulk.shared::" BULK_TARGET
      ".global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier)), "l"(policy)
      : "memory");
#endif
}

INLINE void wait_for_barrier(u64* barrier, u32 phase) {
#if TIER >= 90
  for (u32 done = 0; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier)), "r"(phase)
                 : "memory");
  }
#endif
}

// ---- Tensor cores, from tier 75 on ----

// sum[16 x 8] += a[16 x 16] * b[16 x 8], in the fragments of mma.m16n8k16.
template <bool bf16 = false>
INLINE void multiply_tiles(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define SUM "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
#if TIER >= 80
#define MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : SUM                                                        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (bf16) {
    MMA("bf16");
  } else {
    MMA("f16");
  }
#else
#define MMA(upper, lower, b)                                                                          \
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" \
      : SUM                                                                                           \
      : "r"(upper), "r"(lower), "r"(b))
  MMA(a[0], a[1], b0);
  MMA(a[2], a[3], b1);
#endif
#undef MMA
#undef SUM
}

// Four 8 x 8 matrices; lane i gives the address of row i % 8 of matrix i / 8.
template <bool transposed = false>
INLINE void load_matrices(u32 (&matrices)[4], const u16* row) {
#define LOAD(modifier)                                                                      \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];"  \
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3]) \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if constexpr (transposed) {
    LOAD(".trans");
  } else {
    LOAD("");
  }
#undef LOAD
}

// ---- Reductions, in a fixed order so that bits repeat. Every thread gets the result. ----

struct Sum {
  template <typename T>
  INLINE T operator()(T a, T b) const {
    return a + b;
  }
  template <typename T>
  static INLINE T neutral(T) {
    return 0;
  }
};

struct Largest {
  template <typename T>
  INLINE T operator()(T a, T b) const {
    return max(a, b);
  }
  template <typename T>
  static INLINE T neutral(T any) {
    return any;
  }
};

template <int lanes = warp_size, typename T, typename Combine>
INLINE T warp_reduce(T value, Combine combine) {
  UNROLL for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

template <typename T, typename Combine>
INLINE T block_reduce(T value, Combine combine) {
  __shared__ T results[warp_size];
  value = warp_reduce(value, combine);
  __syncthreads();
  if (lane_index() == 0) results[threadIdx.x / warp_size] = value;
  __syncthreads();
  return warp_reduce(lane_index() < blockDim.x / warp_size ? results[lane_index()] : Combine::neutral(value), combine);
}

// True in the last of `blocks` blocks to get here, which then sees what the others wrote. Leaves the counter at zero.
INLINE bool arrives_last(u32* counter, u32 blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}
