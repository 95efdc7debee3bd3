#pragma once

#include <engine/kit/weights.hpp>
#include <map>

#include "plugins/vulkan/driver/memory.hpp"
#include "plugins/vulkan/execution/weight_format.hpp"

namespace engine::vulkan {

struct Matrix {
  Address address = 0;
  Format format;
  uint32_t rows = 0;
  uint32_t columns = 0;
};

/// The constants that a model's programs read: the weights of products as matrices, and all others as plain f32.
class WeightStore {
 public:
  /// Touches no device.
  WeightStore(const kit::Model& model, const Target& target);

  uint64_t bytes() const { return heap_.bytes(); }
  void upload(const Device& device, const kit::Host& host, kit::Weights& weights);

  Matrix matrix(uint32_t constant) const;
  Address floats(uint32_t constant) const { return heap_.address(extents_.at({constant, false})); }

 private:
  struct Key {
    uint32_t constant;
    bool is_matrix;

    auto operator<=>(const Key&) const = default;
  };
  struct Slice;
  class Uploader;

  std::vector<Slice> slices() const;

  const kit::Model& model_;
  Heap heap_;
  std::map<Key, Heap::Extent> extents_;
};

/// On the device, for so many of a constant's rows.
uint64_t stored_bytes(const kit::Constant& constant, bool is_matrix, uint64_t rows);

}  // namespace engine::vulkan
