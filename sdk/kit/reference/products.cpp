// Plain, but quick enough to score a large model: each weight row is decoded once a step, and a few rows at a time
// meet each token, so that they stay in the cache and share its loads.
#include "products.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "spread.hpp"

namespace engine::kit {
namespace {

constexpr size_t lanes = 8;
constexpr size_t tile_rows = 4;  // their partial sums fill half of the smallest vector register file

// Four partial sums fill the narrowest vector register. In this form the compiler keeps each group in one.
struct Quad {
  float sums[4] = {};

  void add(const float* a, const float* b) {
    for (size_t lane = 0; lane < 4; ++lane) sums[lane] += a[lane] * b[lane];
  }
  float total() const { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }
};

template <size_t... row>
std::array<float, sizeof...(row)> dots(const float* x, const float* matrix, size_t length,
                                       std::index_sequence<row...> /*rows*/) {
  Quad low[sizeof...(row)];
  Quad high[sizeof...(row)];
  const size_t whole = length / lanes * lanes;
  for (size_t i = 0; i < whole; i += lanes) {
    (low[row].add(x + i, matrix + row * length + i), ...);
    (high[row].add(x + i + 4, matrix + row * length + i + 4), ...);
  }
  std::array<float, sizeof...(row)> sums = {(low[row].total() + high[row].total())...};
  for (size_t i = whole; i < length; ++i) ((sums[row] += x[i] * matrix[row * length + i]), ...);
  return sums;
}

// The dot products of x with rows that lie back to back.
template <size_t rows>
std::array<float, rows> dots(const float* x, const float* matrix, size_t length) {
  return dots(x, matrix, length, std::make_index_sequence<rows>());
}

}  // namespace

float dot(const float* a, const float* b, size_t length) { return dots<1>(a, b, length)[0]; }

void add_scaled(float* sum, float factor, const float* x, size_t length) {
  size_t i = 0;
  for (; i + lanes <= length; i += lanes) {
    std::array<float, lanes> scaled;
    for (size_t lane = 0; lane < lanes; ++lane) scaled[lane] = factor * x[i + lane];
    for (size_t lane = 0; lane < lanes; ++lane) sum[i + lane] += scaled[lane];
  }
  for (; i < length; ++i) sum[i] += factor * x[i];
}

void run_linear(const Tensor& x, const Tensor& weight, const float* bias, const Tensor& output) {
  constexpr size_t panel_rows = 2 * tile_rows;
  const size_t panels = (weight.rows + panel_rows - 1) / panel_rows;
  spread(panels, weight.rows * weight.width * (x.rows + 1), [&](size_t first_panel, size_t end_panel) {
    std::vector<float> panel(panel_rows * x.width);
    for (size_t first = first_panel * panel_rows; first < end_panel * panel_rows; first += panel_rows) {
      const size_t count = std::min(panel_rows, weight.rows - first);
      weight.decode(first, count, panel.data());
      for (size_t token = 0; token < x.rows; ++token) {
        float* out = output.row(token) + first;
        for (size_t tile = 0; tile < count; tile += tile_rows) {
          const auto sums = dots<tile_rows>(x.row(token), &panel[tile * x.width], x.width);
          std::copy_n(sums.begin(), std::min(tile_rows, count - tile), out + tile);
        }
        for (size_t i = 0; bias != nullptr && i < count; ++i) out[i] += bias[first + i];
      }
    }
  });
}

void run_matmul(const Call& call, const op::Matmul& op) {
  const Tensor a = call.input(0);
  const Tensor b = call.input(1);
  const size_t columns = call.output.width;
  const size_t matrix_size = a.width * columns;
  const size_t rows_a_matrix = a.rows / (b.rows * b.width / matrix_size);
  spread(a.rows, a.rows * matrix_size, [&](size_t first, size_t end) {
    for (size_t row = first; row < end; ++row) {
      const float* matrix = b.floats() + row / rows_a_matrix * matrix_size;
      float* out = call.output.row(row);
      if (op.transpose_b) {
        for (size_t i = 0; i < columns; ++i) out[i] = dot(a.row(row), matrix + i * a.width, a.width);
      } else {
        std::fill_n(out, columns, 0.0F);
        for (size_t k = 0; k < a.width; ++k) add_scaled(out, a.row(row)[k], matrix + k * columns, columns);
      }
    }
  });
}

}  // namespace engine::kit
