#include "plugins/vulkan/execution/cache_store.hpp"

#include <algorithm>

namespace engine::vulkan {

uint64_t page_bytes(const Target& target, const kit::Cache& shape, uint32_t bits) {
  const uint64_t elements =
      uint64_t{shape.heads} * page_tokens * (padded_head(shape.key_size, bits) + padded_head(shape.value_size, bits));
  return elements * bits / 8 + (bits == 8 ? 4 * elements / std::min(2 * target.subgroup, 32U) : 0);
}

CacheStore::CacheStore(const kit::Model& model, const Target& target) : caches_(model.caches.size()) {
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      if (node.cache == kit::none) continue;
      const kit::Cache& shape = model.caches[node.cache];
      const uint32_t bits = shape.element == "f32" ? 32 : shape.element == "q8" ? 8 : 16;
      caches_[node.cache] = shape.kind == kit::CacheKind::slot
                                ? Cache{kit::none, 32, 4 * shape.slot_elements()}
                                : Cache{shape.pool, bits, page_bytes(target, shape, bits)};
    }
  }
}

uint64_t CacheStore::unit_bytes(uint32_t pool) const {
  uint64_t bytes = 0;
  for (const Cache& cache : caches_) bytes += cache.pool == pool ? cache.unit_bytes : 0;
  return bytes;
}

void CacheStore::reserve(const Device& device, const kit::StateSize& size) {
  heap_.emplace(device.target());
  std::vector<std::pair<Cache*, Heap::Extent>> extents;
  for (Cache& cache : caches_) {
    if (cache.unit_bytes == 0) continue;
    const uint32_t units = cache.pool == kit::none ? size.slots : size.pages[cache.pool];
    extents.emplace_back(&cache, heap_->take(cache.unit_bytes * units));
  }
  heap_->allocate(device, "the KV cache");
  for (const auto& [cache, extent] : extents) cache->address = heap_->address(extent);
}

}  // namespace engine::vulkan
