#pragma once

#include <cstddef>
#include <cstdint>
#include <engine/kit/model.hpp>
#include <utility>
#include <vector>

namespace engine::kit {

struct RowRange {
  uint32_t constant = 0;
  uint64_t first = 0;
  uint64_t count = 0;
};

/// Where a backend pulls its constants from. Thread-safe; outlives the executor that it was given to.
class Weights {
 public:
  virtual ~Weights() = default;
  virtual const std::byte* acquire(const RowRange& rows, bool as_f32) = 0;
  virtual void release(const RowRange& rows, const std::byte* data) noexcept = 0;
};

/// Holds a range of rows until it is destroyed.
class HeldRows {
 public:
  HeldRows() = default;
  HeldRows(Weights& weights, const RowRange& rows, bool as_f32 = false)
      : weights_(&weights), rows_(rows), data_(weights.acquire(rows, as_f32)) {}
  HeldRows(HeldRows&& other) noexcept { swap(other); }
  HeldRows& operator=(HeldRows&& other) noexcept {
    swap(other);
    return *this;
  }
  ~HeldRows() {
    if (weights_ != nullptr) weights_->release(rows_, data_);
  }

  const std::byte* data() const { return data_; }

 private:
  void swap(HeldRows& other) noexcept {
    std::swap(weights_, other.weights_);
    std::swap(rows_, other.rows_);
    std::swap(data_, other.data_);
  }

  Weights* weights_ = nullptr;
  RowRange rows_;
  const std::byte* data_ = nullptr;
};

/// A copy of a whole constant in f32, for small ones such as norm weights.
std::vector<float> read_floats(Weights& weights, const Model& model, uint32_t constant);

}  // namespace engine::kit
