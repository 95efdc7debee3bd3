#pragma once

#include "plugins/vulkan/execution/blueprint.hpp"
#include "plugins/vulkan/execution/recording.hpp"
#include "plugins/vulkan/execution/step_data.hpp"

namespace engine::vulkan {

constexpr uint64_t counter_bytes = 16384;  ///< ARRIVAL_BYTES in attention_vector.comp

/// A specialisation constant or parameter that is a bool.
using Flag = uint32_t;

/// The shapes of a step. Planning sees the largest.
struct Setup {
  const kit::Program& program;
  const Target& target;
  StepShape shape;

  uint32_t rows(kit::ValueId id) const { return program.values[id].rows(shape.counts()); }
  uint32_t width(kit::ValueId id) const { return program.values[id].width(); }

  /// The nearest size of workgroup that the device has.
  uint32_t threads(uint32_t wished) const;
};

/// A step that is being recorded, and where its data lies.
struct Frame : Setup {
  Frame(const Setup& setup, const Blueprint& blueprint, const StepLayout& layout, Recording& recording);

  /// Null for kit::none.
  Address address(kit::ValueId id) const;
  Matrix matrix(kit::ValueId id) const { return blueprint.weights.matrix(program.values[id].constant); }
  const CacheStore::Cache& cache(uint32_t index) const { return blueprint.caches.caches()[index]; }

  template <typename Parameters>
  void dispatch(const Kernel& kernel, const Parameters& parameters, const Grid& grid) const {
    recording.dispatch(kernel, parameters, grid);
  }

  const Blueprint& blueprint;
  const StepLayout& layout;
  Recording& recording;
  Address step;
  Address counters;
  Address workspace;  ///< any task may use it until the next begins
};

}  // namespace engine::vulkan
