#pragma once

#include <engine/kit/step.hpp>

#include "plugins/vulkan/driver/memory.hpp"

namespace engine::vulkan {

/// A key or value takes this many elements in a page.
constexpr uint32_t padded_head(uint32_t size, uint32_t bits) { return round_up(size, bits == 8 ? 32 : 16); }

/// As in attention.glsl.
uint64_t page_bytes(const Target& target, const kit::Cache& shape, uint32_t bits);

/// The pages and slots of the caches that a model's programs use.
class CacheStore {
 public:
  struct Cache {
    uint32_t pool = kit::none;  ///< `none` for slots
    uint32_t bits = 32;
    uint64_t unit_bytes = 0;  ///< of a page or slot; 0 if only another device uses the cache
    Address address = 0;
  };

  /// Touches no device.
  CacheStore(const kit::Model& model, const Target& target);

  /// Of one page of a pool over all its caches or, for `none`, of one slot.
  uint64_t unit_bytes(uint32_t pool) const;
  void reserve(const Device& device, const kit::StateSize& size);

  const std::vector<Cache>& caches() const { return caches_; }

 private:
  std::vector<Cache> caches_;
  std::optional<Heap> heap_;
};

}  // namespace engine::vulkan
