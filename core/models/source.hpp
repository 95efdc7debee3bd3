// Where a constant's rows come from, and the ways in which files keep them other than as the graph wants them. Nothing
// is read until rows are asked for.
#pragma once

#include <engine/kit/encodings.hpp>
#include <functional>
#include <span>
#include <vector>

namespace engine::models {

struct Source {
  const kit::Encoding* encoding = nullptr;
  size_t rows = 0;
  size_t width = 0;
  /// The parts of the files that hold the rows. Unless there is `assemble`, one part that is just the rows.
  std::vector<std::span<const std::byte>> stored = {};
  /// Writes `count` rows from `first` on. Threads may call it at once.
  std::function<void(size_t first, size_t count, std::byte* out)> assemble = {};

  size_t row_bytes() const { return encoding->row_bytes(width); }
  void read(size_t first, size_t count, std::byte* out) const;
  std::vector<float> floats() const;
};

/// `count` rows from `first` on, out of every `period`.
struct Runs {
  size_t first = 0;
  size_t count = 0;
  size_t period = 0;
};

Source from_floats(std::vector<float> floats, size_t width);
Source pick_rows(const Source& source, const Runs& runs);
/// Each of the matrices, which have `matrix_rows` rows and lie back to back as stored, in an encoding without blocks.
Source transposed(const Source& source, size_t matrix_rows);
/// The rows of equally long parts, one after another. Parts of different encodings are decoded to f32.
Source joined(std::vector<Source> parts);
/// From the layout of Hugging Face: 16 bytes for each block of 32, and the blocks' exponents apart.
Source from_mxfp4(std::span<const std::byte> quants, std::span<const std::byte> exponents, size_t width);

}  // namespace engine::models
