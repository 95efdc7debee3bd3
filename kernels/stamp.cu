// Adds the time since the previous stamp to a total. It lets the next kernel start early as any other kernel does, so
// a profile keeps the overlap that it measures.
#include "primitives.cuh"

KERNEL(1) stamp(const StampParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  begin_kernel();
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  const u64 last = atomicExch(p.last, now);
  if (p.total) atomicAdd(p.total, now - last);
}
