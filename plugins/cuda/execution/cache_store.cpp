#include "plugins/cuda/execution/cache_store.hpp"

#include "kernels/parameters.cuh"

namespace engine::cuda {

size_t page_bytes(uint32_t heads, uint32_t key_size, uint32_t value_size, bool f32) {
  const size_t elements =
      kernels::padded_head(static_cast<int>(key_size)) + kernels::padded_head(static_cast<int>(value_size));
  return elements * heads * kernels::page_tokens * (f32 ? 4 : 2);
}

CacheStore::CacheStore(const kit::Model& model) : caches_(model.caches.size()), pool_count_(model.pool_count) {
  // The caches of nodes that another device runs take no memory here.
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      if (node.cache == kit::none) continue;
      const kit::Cache& shape = model.caches[node.cache];
      Cache& cache = caches_[node.cache];
      cache.pool = shape.pool;
      cache.f32 = cache.f32 || node.exact || shape.element == "f32";
      cache.page_bytes = page_bytes(shape.heads, shape.key_size, shape.value_size, cache.f32);
    }
  }
}

std::vector<uint64_t> CacheStore::page_bytes_by_pool() const {
  std::vector<uint64_t> bytes(pool_count_);
  for (const Cache& cache : caches_) {
    if (cache.page_bytes > 0) bytes[cache.pool] += cache.page_bytes;
  }
  return bytes;
}

void CacheStore::reserve(const Driver& driver, const kit::StateSize& size) {
  memory_ = {};
  Arena arena;
  for (Cache& cache : caches_) {
    if (cache.page_bytes > 0) cache.offset = arena.take(cache.page_bytes * size.pages[cache.pool]);
  }
  memory_ = allocate(driver, arena.bytes(), "the KV cache");
}

void CacheStore::copy_page(const Driver& driver, const kit::Copy& copy, StreamHandle stream) const {
  for (const Cache& cache : caches_) {
    if (cache.page_bytes == 0 || cache.pool != copy.pool || copy.source == copy.destination) continue;
    const Address first = memory_.get() + cache.offset;
    check(driver.copy_on_device(first + copy.destination * cache.page_bytes, first + copy.source * cache.page_bytes,
                                cache.page_bytes, stream),
          "copying a page");
  }
}

}  // namespace engine::cuda
