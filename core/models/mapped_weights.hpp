#pragma once

#include <engine/kit/weights.hpp>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/formats/model_files.hpp"
#include "core/models/source.hpp"

namespace engine::models {

/// Hands out rows straight from the mapped files where it can, and from a buffer that lasts until their release where
/// they must be assembled or decoded.
class MappedWeights final : public kit::Weights {
 public:
  explicit MappedWeights(ModelFiles files) : files_(std::move(files)) {}

  /// Adds the next constant. It must not overlap with any other call.
  void add(const Source& source) { sources_.push_back(source); }

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override;
  void release(const kit::RowRange& rows, const std::byte* data) noexcept override;

 private:
  using Buffer = std::unique_ptr<std::byte[]>;

  const std::byte* lend(Buffer buffer);

  ModelFiles files_;
  std::vector<Source> sources_;
  std::mutex mutex_;
  std::unordered_map<const std::byte*, Buffer> lent_;
};

}  // namespace engine::models
