#include "core/models/source.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

namespace engine::models {
namespace {

/// Rows written at once by a transposition: their cache lines stay in L1 while the source streams by.
constexpr size_t tile_rows = 32;

template <size_t element_bytes>
void gather_columns(const std::byte* first, size_t stored_columns, size_t count, size_t width, std::byte* out) {
  for (size_t column = 0; column < width; ++column) {
    for (size_t row = 0; row < count; ++row) {
      std::memcpy(out + (row * width + column) * element_bytes, first + (column * stored_columns + row) * element_bytes,
                  element_bytes);
    }
  }
}

/// Calls visit(group, first row within it, count, rows before) for the pieces of a range that lie in groups of `size`.
void for_each_piece(size_t first, size_t count, size_t size, size_t longest, const auto& visit) {
  for (size_t done = 0; done < count;) {
    const size_t within = (first + done) % size;
    const size_t piece = std::min({count - done, size - within, longest});
    visit((first + done) / size, within, piece, done);
    done += piece;
  }
}

}  // namespace

void Source::read(size_t first, size_t count, std::byte* out) const {
  if (assemble) return assemble(first, count, out);
  std::copy_n(stored.front().data() + first * row_bytes(), count * row_bytes(), out);
}

std::vector<float> Source::floats() const {
  std::vector<std::byte> bytes(rows * row_bytes());
  read(0, rows, bytes.data());
  std::vector<float> decoded(rows * width);
  encoding->decode(bytes.data(), decoded.size() / encoding->block_size, decoded.data());
  return decoded;
}

Source from_floats(std::vector<float> floats, size_t width) {
  Source result = {kit::find_encoding("f32"), floats.size() / width, width};
  const auto kept = std::make_shared<const std::vector<float>>(std::move(floats));
  result.assemble = [kept, width](size_t first, size_t count, std::byte* out) {
    std::memcpy(out, kept->data() + first * width, count * width * sizeof(float));
  };
  return result;
}

Source pick_rows(const Source& source, const Runs& runs) {
  Source result = {source.encoding, source.rows / runs.period * runs.count, source.width, source.stored};
  const size_t row_bytes = source.row_bytes();
  if (!source.assemble && source.rows == runs.period) {
    result.stored = {source.stored.front().subspan(runs.first * row_bytes, runs.count * row_bytes)};
    return result;
  }
  result.assemble = [source, runs, row_bytes](size_t first, size_t count, std::byte* out) {
    // Short runs are read many at a time, with what lies between them, as a transposition of single rows is slow.
    const size_t periods = runs.period < tile_rows ? tile_rows / runs.period : 0;
    std::vector<std::byte> batch(periods * runs.period * row_bytes);
    size_t held = SIZE_MAX;
    for_each_piece(first, count, runs.count, count, [&](size_t run, size_t within, size_t piece, size_t done) {
      if (periods == 0) return source.read(run * runs.period + runs.first + within, piece, out + done * row_bytes);
      if (std::exchange(held, run / periods) != run / periods) {
        const size_t begin = held * periods * runs.period;
        source.read(begin, std::min(periods * runs.period, source.rows - begin), batch.data());
      }
      std::copy_n(&batch[(run % periods * runs.period + runs.first + within) * row_bytes], piece * row_bytes,
                  out + done * row_bytes);
    });
  };
  return result;
}

Source transposed(const Source& source, size_t matrix_rows) {
  Source result = {source.encoding, source.rows / matrix_rows * source.width, matrix_rows, source.stored};
  result.assemble = [source, matrix_rows](size_t first, size_t count, std::byte* out) {
    const size_t element = source.encoding->block_bytes;
    const auto gather_wide = element == 2 ? gather_columns<2> : gather_columns<4>;
    const auto gather = element == 1 ? gather_columns<1> : gather_wide;
    for_each_piece(first, count, source.width, tile_rows, [&](size_t matrix, size_t column, size_t piece, size_t done) {
      gather(source.stored.front().data() + (matrix * matrix_rows * source.width + column) * element, source.width,
             piece, matrix_rows, out + done * matrix_rows * element);
    });
  };
  return result;
}

Source joined(std::vector<Source> parts) {
  const bool alike = std::ranges::all_of(parts, [&](const Source& part) { return part.encoding == parts[0].encoding; });
  const size_t part_rows = parts[0].rows;
  Source result = {alike ? parts[0].encoding : kit::find_encoding("f32"), parts.size() * part_rows, parts[0].width};
  for (const Source& part : parts) result.stored.insert(result.stored.end(), part.stored.begin(), part.stored.end());
  result.assemble = [parts = std::move(parts), part_rows, alike, row_bytes = result.row_bytes()](
                        size_t first, size_t count, std::byte* out) {
    for_each_piece(first, count, part_rows, count, [&](size_t part, size_t within, size_t piece, size_t done) {
      if (alike) return parts[part].read(within, piece, out + done * row_bytes);
      const std::vector<float> floats = pick_rows(parts[part], {within, piece, part_rows}).floats();
      std::memcpy(out + done * row_bytes, floats.data(), piece * row_bytes);
    });
  };
  return result;
}

Source from_mxfp4(std::span<const std::byte> quants, std::span<const std::byte> exponents, size_t width) {
  const size_t blocks_a_row = width / 32;
  Source result = {kit::find_encoding("mxfp4"), exponents.size() / blocks_a_row, width, {quants, exponents}};
  // Here a byte holds neighbours. In GGUF it holds elements i and i + 16, after the exponent.
  result.assemble = [=](size_t first, size_t count, std::byte* out) {
    constexpr std::byte low{0x0F};
    for (size_t block = first * blocks_a_row; block < (first + count) * blocks_a_row; ++block) {
      const std::byte* pairs = &quants[block * 16];
      *out++ = exponents[block];
      for (size_t i = 0; i < 8; ++i) {
        *out++ = (pairs[i] & low) | (pairs[i + 8] << 4);
        *out++ = (pairs[i] >> 4) | (pairs[i + 8] & ~low);
      }
    }
  };
  return result;
}

}  // namespace engine::models
