#include "core/models/mapped_weights.hpp"

#include <algorithm>
#include <cstring>
#include <engine/kit/error.hpp>

#include "core/base/format.hpp"

namespace engine::models {
namespace {

std::span<const std::byte> stored_rows(const Source& source, const kit::RowRange& rows) {
  const size_t row_bytes = source.encoding->row_bytes(source.width);
  return source.bytes.subspan(rows.first * row_bytes, rows.count * row_bytes);
}

template <size_t element_bytes>
void gather_columns(const Source& source, const kit::RowRange& rows, std::byte* out) {
  constexpr size_t tile = 32;  // rows written at once: their cache lines stay in L1 while the source streams by
  const std::byte* first = source.bytes.data() + (source.first_column + rows.first) * element_bytes;
  for (size_t begin = 0; begin < rows.count; begin += tile) {
    const size_t end = std::min<size_t>(begin + tile, rows.count);
    for (size_t column = 0; column < source.width; ++column) {
      for (size_t row = begin; row < end; ++row) {
        std::memcpy(out + (row * source.width + column) * element_bytes,
                    first + (column * source.stored_columns + row) * element_bytes, element_bytes);
      }
    }
  }
}

}  // namespace

void MappedWeights::add(std::vector<float> row) {
  const std::span<const float> kept = computed_.emplace_back(std::move(row));
  add({.encoding = kit::find_encoding("f32"), .bytes = std::as_bytes(kept), .rows = 1, .width = kept.size()});
}

const std::byte* MappedWeights::acquire(const kit::RowRange& rows, bool as_f32) {
  if (rows.constant >= sources_.size() || rows.first > sources_[rows.constant].rows ||
      rows.count > sources_[rows.constant].rows - rows.first) {
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, format("the model has no {} rows from row {} of constant {}",
                                                            rows.count, rows.first, rows.constant));
  }
  const Source& source = sources_[rows.constant];
  const kit::Encoding& encoding = *source.encoding;
  const size_t elements = rows.count * source.width;

  Buffer transposed;
  std::span<const std::byte> stored = stored_rows(source, rows);
  if (source.stored_columns == 0) {
    files_.read_ahead(stored);
  } else {
    transposed = std::make_unique_for_overwrite<std::byte[]>(stored.size());
    const auto gather_wide = encoding.block_bytes == 2 ? gather_columns<2> : gather_columns<4>;
    (encoding.block_bytes == 1 ? gather_columns<1> : gather_wide)(source, rows, transposed.get());
    stored = {transposed.get(), stored.size()};
    // Every range reads every page, so the pages are kept until the last one.
    if (rows.first + rows.count == source.rows) files_.drop_pages(source.bytes);
  }

  const bool aligned = reinterpret_cast<uintptr_t>(stored.data()) % alignof(float) == 0;
  if (!as_f32 || (encoding.name == "f32" && aligned)) return transposed ? lend(std::move(transposed)) : stored.data();

  Buffer decoded = std::make_unique_for_overwrite<std::byte[]>(elements * sizeof(float));
  encoding.decode(stored.data(), elements / encoding.block_size, reinterpret_cast<float*>(decoded.get()));
  files_.drop_pages(stored);
  return lend(std::move(decoded));
}

void MappedWeights::release(const kit::RowRange& rows, const std::byte* data) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (lent_.erase(data) != 0) return;
  }
  if (rows.constant >= sources_.size()) return;
  const Source& source = sources_[rows.constant];
  if (rows.first <= source.rows && rows.count <= source.rows - rows.first) files_.drop_pages(stored_rows(source, rows));
}

const std::byte* MappedWeights::lend(Buffer buffer) {
  const std::byte* data = buffer.get();
  const std::lock_guard lock(mutex_);
  lent_.emplace(data, std::move(buffer));
  return data;
}

}  // namespace engine::models
