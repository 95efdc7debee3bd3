#pragma once

#include <engine/kit/encodings.hpp>
#include <engine/kit/weights.hpp>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace engine::encodings {

/// Lends the constants of a model in other encodings than they are stored in. Rows are converted when they are asked
/// for, by the thread that asks, and last until their release; so the model is never held twice.
class RecodedWeights final : public kit::Weights {
 public:
  /// Rewrites `count` weights, which are whole rows.
  using Recode = void (*)(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to,
                          std::byte* out);

  /// `stored` and `wanted` list the same constants. `weights` must outlive this.
  RecodedWeights(kit::Weights& weights, const std::vector<kit::Constant>& stored,
                 const std::vector<kit::Constant>& wanted, Recode recode);

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override;
  void release(const kit::RowRange& rows, const std::byte* data) noexcept override;

 private:
  struct Change {
    const kit::Encoding* from;
    const kit::Encoding* to;
    size_t rows;
    size_t width;
  };
  using Buffer = std::unique_ptr<std::byte[]>;

  Buffer recoded(const Change& change, const kit::RowRange& rows);

  kit::Weights& weights_;
  Recode recode_;
  std::unordered_map<uint32_t, Change> changes_;
  std::mutex mutex_;
  std::unordered_map<const std::byte*, Buffer> lent_;
};

}  // namespace engine::encodings
