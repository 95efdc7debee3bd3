#pragma once

#include <engine/kit/encodings.hpp>
#include <engine/kit/weights.hpp>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/formats/model_files.hpp"

namespace engine::models {

/// Where a constant's rows lie.
struct Source {
  const kit::Encoding* encoding = nullptr;
  std::span<const std::byte> bytes;
  size_t rows = 0;
  size_t width = 0;
  /// If not 0, `bytes` is a matrix with this many columns, and the rows are its columns from `first_column` on.
  size_t stored_columns = 0;
  size_t first_column = 0;
};

/// Hands out rows straight from the mapped files where it can, and from a buffer that lasts until their release where
/// they must be transposed or decoded.
class MappedWeights final : public kit::Weights {
 public:
  explicit MappedWeights(ModelFiles files) : files_(std::move(files)) {}

  /// These add the next constant. They must not overlap with any other call.
  void add(const Source& source) { sources_.push_back(source); }
  void add(std::vector<float> row);

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override;
  void release(const kit::RowRange& rows, const std::byte* data) noexcept override;

 private:
  using Buffer = std::unique_ptr<std::byte[]>;

  const std::byte* lend(Buffer buffer);

  ModelFiles files_;
  std::vector<Source> sources_;
  std::vector<std::vector<float>> computed_;
  std::mutex mutex_;
  std::unordered_map<const std::byte*, Buffer> lent_;
};

}  // namespace engine::models
