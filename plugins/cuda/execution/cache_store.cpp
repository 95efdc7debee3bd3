#include "plugins/cuda/execution/cache_store.hpp"

#include <algorithm>

namespace engine::cuda {
namespace {

using kernels::CacheFormat;

CacheFormat least_format(const kit::Node& node, const kit::Cache& cache) {
  if (node.exact || cache.element == "f32") return CacheFormat::f32;
  return cache.element == "q8" ? CacheFormat::q8 : CacheFormat::f16;
}

size_t state_bytes(const kit::Node& node, const kit::Cache& cache) {
  const bool padded = std::holds_alternative<kit::op::GatedDelta>(node.op);
  const size_t rows = padded ? kernels::padded_state_column(static_cast<int>(cache.key_size)) : cache.key_size;
  return sizeof(float) * cache.heads * rows * cache.value_size;
}

}  // namespace

size_t page_bytes(uint32_t heads, uint32_t key_size, uint32_t value_size, CacheFormat format) {
  const size_t token_bytes = kernels::cached_head_bytes(format, static_cast<int>(key_size)) +
                             kernels::cached_head_bytes(format, static_cast<int>(value_size));
  return token_bytes * heads * kernels::page_tokens;
}

CacheStore::CacheStore(const kit::Model& model) : caches_(model.caches.size()), pool_count_(model.pool_count) {
  // The caches of nodes that another device runs take no memory here.
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      if (node.cache == kit::none) continue;
      const kit::Cache& shape = model.caches[node.cache];
      Cache& cache = caches_[node.cache];
      if (shape.kind == kit::CacheKind::slot) {
        cache.unit_bytes = state_bytes(node, shape);
      } else {
        cache.pool = shape.pool;
        cache.format = std::min(cache.format, least_format(node, shape));
        cache.unit_bytes = page_bytes(shape.heads, shape.key_size, shape.value_size, cache.format);
      }
    }
  }
}

uint64_t CacheStore::unit_bytes(uint32_t pool) const {
  uint64_t bytes = 0;
  for (const Cache& cache : caches_) bytes += cache.pool == pool ? cache.unit_bytes : 0;
  return bytes;
}

std::vector<uint64_t> CacheStore::page_bytes_by_pool() const {
  std::vector<uint64_t> bytes(pool_count_);
  for (uint32_t pool = 0; pool < pool_count_; ++pool) bytes[pool] = unit_bytes(pool);
  return bytes;
}

void CacheStore::reserve(const Driver& driver, const kit::StateSize& size) {
  memory_ = {};
  Arena arena;
  for (Cache& cache : caches_) {
    cache.offset = arena.take(cache.unit_bytes * (cache.pool == kit::none ? size.slots : size.pages[cache.pool]));
  }
  memory_ = allocate(driver, arena.bytes(), "the KV cache");
}

void CacheStore::copy(const Driver& driver, const kit::Copy& copy, StreamHandle stream) const {
  for (const Cache& cache : caches_) {
    if (cache.unit_bytes == 0 || cache.pool != copy.pool || copy.source == copy.destination) continue;
    const Address first = memory_.get() + cache.offset;
    check(driver.copy_on_device(first + copy.destination * cache.unit_bytes, first + copy.source * cache.unit_bytes,
                                cache.unit_bytes, stream),
          "copying a page");
  }
}

}  // namespace engine::cuda
