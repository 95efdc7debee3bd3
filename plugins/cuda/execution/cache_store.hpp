#pragma once

#include <engine/kit/step.hpp>
#include <vector>

#include "kernels/formats.cuh"
#include "plugins/cuda/execution/resources.hpp"

namespace engine::cuda {

/// The size of a page as kernels/cache.cuh lays it out.
size_t page_bytes(uint32_t heads, uint32_t key_size, uint32_t value_size, kernels::CacheFormat format);

/// The pages and slots of a model's caches.
class CacheStore {
 public:
  explicit CacheStore(const kit::Model& model);

  kernels::CacheFormat format(uint32_t cache) const { return caches_[cache].format; }
  std::vector<uint64_t> page_bytes_by_pool() const;
  uint64_t slot_bytes() const { return unit_bytes(kit::none); }

  void reserve(const Driver& driver, const kit::StateSize& size);
  Address address(uint32_t cache) const { return memory_.get() + caches_[cache].offset; }
  void copy(const Driver& driver, const kit::Copy& copy, StreamHandle stream) const;

 private:
  struct Cache {
    uint32_t pool = kit::none;  // none for slots
    kernels::CacheFormat format = kernels::CacheFormat::q8;
    size_t unit_bytes = 0;  // of a page or slot
    size_t offset = 0;
  };

  uint64_t unit_bytes(uint32_t pool) const;

  std::vector<Cache> caches_;
  uint32_t pool_count_;
  DeviceMemory memory_;
};

}  // namespace engine::cuda
