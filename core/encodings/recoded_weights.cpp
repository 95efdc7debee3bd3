#include "core/encodings/recoded_weights.hpp"

#include <algorithm>

namespace engine::encodings {
namespace {

// How much of a stored constant is held at once, however many rows are asked for.
constexpr size_t slice_bytes = size_t{4} << 20;

}  // namespace

RecodedWeights::RecodedWeights(kit::Weights& weights, const std::vector<kit::Constant>& stored,
                               const std::vector<kit::Constant>& wanted, Recode recode)
    : weights_(weights), recode_(recode) {
  for (uint32_t i = 0; i < stored.size(); ++i) {
    if (stored[i].encoding == wanted[i].encoding) continue;
    changes_[i] = {kit::find_encoding(stored[i].encoding), kit::find_encoding(wanted[i].encoding), stored[i].rows(),
                   stored[i].width()};
  }
}

RecodedWeights::Buffer RecodedWeights::recoded(const Change& change, const kit::RowRange& rows) {
  const size_t row_bytes = change.to->row_bytes(change.width);
  Buffer buffer = std::make_unique_for_overwrite<std::byte[]>(rows.count * row_bytes);
  const size_t step = std::max<size_t>(1, slice_bytes / change.from->row_bytes(change.width));
  for (size_t first = 0; first < rows.count; first += step) {
    const size_t count = std::min<size_t>(step, rows.count - first);
    const kit::HeldRows held(weights_, {rows.constant, rows.first + first, count});
    recode_(*change.from, held.data(), count * change.width, *change.to, buffer.get() + first * row_bytes);
  }
  return buffer;
}

const std::byte* RecodedWeights::acquire(const kit::RowRange& rows, bool as_f32) {
  const auto found = changes_.find(rows.constant);
  if (found == changes_.end()) return weights_.acquire(rows, as_f32);
  const Change& change = found->second;
  // The source has the words for a range that is out of bounds.
  const bool in_bounds = rows.count > 0 && rows.first < change.rows && rows.count <= change.rows - rows.first;
  if (!in_bounds) return weights_.acquire(rows, as_f32);

  Buffer buffer = recoded(change, rows);
  if (as_f32 && change.to->name != "f32") {
    const size_t count = rows.count * change.width;
    Buffer floats = std::make_unique_for_overwrite<std::byte[]>(count * sizeof(float));
    change.to->decode(buffer.get(), count / change.to->block_size, reinterpret_cast<float*>(floats.get()));
    buffer = std::move(floats);
  }
  const std::byte* data = buffer.get();
  const std::lock_guard lock(mutex_);
  lent_.emplace(data, std::move(buffer));
  return data;
}

void RecodedWeights::release(const kit::RowRange& rows, const std::byte* data) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (lent_.erase(data) != 0) return;
  }
  weights_.release(rows, data);
}

}  // namespace engine::encodings
