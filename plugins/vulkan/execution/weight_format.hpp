// How a matrix lies on the device: shaders/weights.glsl describes the layout. It is no larger than in the file.
#pragma once

#include <array>
#include <engine/kit/encodings.hpp>
#include <engine/kit/weights.hpp>
#include <optional>

namespace engine::vulkan {

constexpr uint32_t tile_rows = 8;
constexpr uint32_t group_columns = 32;
constexpr uint32_t codebook_bytes = 2048;

/// As in weights.glsl.
enum class Scaling : uint32_t {
  unscaled,
  brain_float,
  scaled,
  shifted,
  exponent,
  block_shifted,
  block_scaled,
  halves_scaled,
  halves_shifted,
  halves_narrow,
  codebook
};

/// The first specialisation constants of a shader that reads weights.
struct Format {
  uint32_t bits = 0;
  Scaling scaling = Scaling::unscaled;
  std::array<int8_t, 16> levels{};
  float unit = 1;

  bool operator==(const Format&) const = default;
  bool quantised() const { return scaling >= Scaling::scaled; }
  /// No less than `table` in weights.glsl takes of shared memory.
  uint32_t table_bytes() const { return scaling == Scaling::codebook ? codebook_bytes : 4 * levels.size(); }
  uint64_t tile_bytes(uint64_t columns) const;
  /// Up to the end of a tile, with what comes before the first.
  uint64_t bytes(uint64_t rows, uint64_t columns) const;
};

std::optional<Format> find_format(std::string_view name);

/// Lays out rows that begin a tile, and what comes before them if they are the first. `target` must be zeroed.
void repack(const kit::Constant& constant, const kit::RowRange& range, const std::byte* rows, std::byte* target);

}  // namespace engine::vulkan
