#pragma once

#include <engine/kit/plugin.hpp>
#include <optional>
#include <vector>

#include "packed_matrix.hpp"
#include "system.hpp"
#include "thread_pool.hpp"

namespace engine::cpu {

/// The model's constants in memory: packed, once, where they are read as a matrix, and otherwise in f32.
class Constants {
 public:
  /// Only lays them out.
  Constants(const kit::Model& model, const Kernels& kernels);

  size_t bytes() const { return matrix_bytes_ + float_bytes_; }

  void load(const kit::Model& model, kit::Weights& weights, ThreadPool& pool, const kit::Host& host);

  const PackedMatrix& matrix(uint32_t constant) const { return *entries_[constant].matrix; }
  float* floats(uint32_t constant) { return entries_[constant].floats.data(); }

 private:
  struct Entry {
    std::optional<PackedMatrix> matrix;
    bool as_floats = false;
    std::vector<float> floats;
  };

  std::vector<Entry> entries_;
  size_t matrix_bytes_ = 0;
  size_t float_bytes_ = 0;
  Memory matrices_;
};

}  // namespace engine::cpu
