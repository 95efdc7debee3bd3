#pragma once

#include <engine/kit/step.hpp>
#include <vector>

#include "plugins/cuda/execution/resources.hpp"

namespace engine::cuda {

/// The size of a page as kernels/cache.cuh lays it out.
size_t page_bytes(uint32_t heads, uint32_t key_size, uint32_t value_size, bool f32);

/// The pages of a model's caches.
class CacheStore {
 public:
  explicit CacheStore(const kit::Model& model);

  bool is_f32(uint32_t cache) const { return caches_[cache].f32; }
  std::vector<uint64_t> page_bytes_by_pool() const;

  void reserve(const Driver& driver, const kit::StateSize& size);
  Address address(uint32_t cache) const { return memory_.get() + caches_[cache].offset; }
  void copy_page(const Driver& driver, const kit::Copy& copy, StreamHandle stream) const;

 private:
  struct Cache {
    uint32_t pool = kit::none;
    bool f32 = false;
    size_t page_bytes = 0;
    size_t offset = 0;
  };

  std::vector<Cache> caches_;
  uint32_t pool_count_;
  DeviceMemory memory_;
};

}  // namespace engine::cuda
