#include "core/models/mapped_weights.hpp"

#include <engine/kit/error.hpp>

#include "core/base/format.hpp"

namespace engine::models {
namespace {

std::span<const std::byte> stored_rows(const Source& source, const kit::RowRange& rows) {
  return source.stored.front().subspan(rows.first * source.row_bytes(), rows.count * source.row_bytes());
}

}  // namespace

const std::byte* MappedWeights::acquire(const kit::RowRange& rows, bool as_f32) {
  if (rows.constant >= sources_.size() || rows.first > sources_[rows.constant].rows ||
      rows.count > sources_[rows.constant].rows - rows.first) {
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, format("the model has no {} rows from row {} of constant {}",
                                                            rows.count, rows.first, rows.constant));
  }
  const Source& source = sources_[rows.constant];
  const kit::Encoding& encoding = *source.encoding;
  const size_t elements = rows.count * source.width;

  Buffer assembled;
  std::span<const std::byte> stored;
  if (source.assemble) {
    assembled = std::make_unique_for_overwrite<std::byte[]>(rows.count * source.row_bytes());
    stored = {assembled.get(), rows.count * source.row_bytes()};
    // Any range may read any page, so the pages come with the first range and are kept until the last.
    for (const auto part : source.stored) {
      if (rows.first == 0) files_.read_ahead(part);
    }
    source.assemble(rows.first, rows.count, assembled.get());
    for (const auto part : source.stored) {
      if (rows.first + rows.count == source.rows) files_.drop_pages(part);
    }
  } else {
    stored = stored_rows(source, rows);
    files_.read_ahead(stored);
  }

  const bool aligned = reinterpret_cast<uintptr_t>(stored.data()) % alignof(float) == 0;
  if (!as_f32 || (encoding.name == "f32" && aligned)) return assembled ? lend(std::move(assembled)) : stored.data();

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
  if (rows.constant >= sources_.size() || sources_[rows.constant].assemble) return;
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
