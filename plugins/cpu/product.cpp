#include "product.hpp"

#include <array>
#include <cstring>

namespace engine::cpu {
namespace {

/// What the 8 bits in `prepared` lack of x.
std::array<float, integer_slab> remainders(const float* x, size_t count, const std::byte* prepared) {
  std::array<float, integer_slab> left;
  const auto* run = reinterpret_cast<const QuantisedRun*>(prepared);
  for (size_t first = 0; first < count; first += run_size, ++run) {
    for (size_t i = 0; i < run_size; ++i) left[first + i] = x[first + i] - run->scale * run->quants[i];
  }
  return left;
}

}  // namespace

size_t tokens_per_patch(size_t tokens) {
  constexpr size_t whole_tiles = 12;
  return round_up(divide_up(tokens, divide_up(tokens, patch_tokens)), whole_tiles);
}

Product::Product(const PackedMatrix& matrix, const float* bias, bool exact, const Kernels& kernels, size_t tokens)
    : matrix_(&matrix),
      bias_(bias),
      kernels_(matrix.kernels(exact)),
      decodes_(kernels_ == nullptr),
      strip_rows_(kernels.strip_rows),
      tokens_(tokens),
      passes_(matrix.is_integer() && !exact && kernels.rounds_twice ? 2 : 1) {
  if (decodes_) kernels_ = &kernels.floats[static_cast<size_t>(FloatFormat::f32)];
}

size_t Product::activation_bytes() const {
  return round_up(divide_up(width(), kernels_->slab) * passes_ * tokens_ * kernels_->token_bytes, cache_line_bytes);
}

void Product::place(std::byte*& free) {
  activations_ = free;
  free += activation_bytes();
}

bool Product::share_with(const Product& other) {
  shares_ = other.kernels_->prepare == kernels_->prepare;
  if (shares_) activations_ = other.activations_;
  return shares_;
}

void Product::prepare(size_t token, Range columns, const float* x) const {
  if (shares_) return;
  for (size_t column = columns.begin; column < columns.end;) {
    const size_t within = column % kernels_->slab;
    const size_t count = std::min(kernels_->slab - within, columns.end - column);
    const size_t skipped = within / run_size * kernels_->run_bytes;
    std::byte* prepared = slab_of(token, column, 0) + skipped;
    kernels_->prepare(x, count, prepared);
    if (passes_ == 2)
      kernels_->prepare(remainders(x, count, prepared).data(), count, slab_of(token, column, 1) + skipped);
    x += count;
    column += count;
  }
}

void Product::copy_token(size_t source, size_t destination) const {
  if (shares_) return;
  for (size_t column = 0; column < width(); column += kernels_->slab) {
    for (size_t pass = 0; pass < passes_; ++pass) {
      std::memcpy(slab_of(destination, column, pass), slab_of(source, column, pass), kernels_->token_bytes);
    }
  }
}

Strip Product::decode_strip(const PackedMatrix& matrix, size_t first_row, Range columns, float* strip) const {
  std::array<float, integer_slab> row = {};
  const size_t skipped = columns.begin % integer_slab;
  for (size_t i = 0; i < strip_rows_; ++i) {
    matrix.decode(first_row + i, {columns.begin - skipped, columns.end}, row.data());
    for (size_t j = 0; j < columns.end - columns.begin; ++j) strip[j * strip_rows_ + i] = row[skipped + j];
  }
  return plain_strip(reinterpret_cast<std::byte*>(strip), strip_rows_ * sizeof(float));
}

void Product::multiply(size_t expert, const Patch& patch, float* sums, float* memory) const {
  const PackedMatrix matrix = matrix_->expert(expert);
  const size_t tokens = patch.token_count();
  if (bias_ != nullptr || patch.row_count() < band_rows) std::fill_n(sums, tokens * band_rows, 0.0F);
  for (size_t token = 0; bias_ != nullptr && token < tokens; ++token) {
    std::copy_n(bias_ + expert * rows() + patch.rows.begin, patch.row_count(), sums + token * band_rows);
  }
  for (size_t column = 0; column < width(); column += kernels_->slab) {
    const size_t columns = std::min(kernels_->slab, width() - column);
    for (size_t row = patch.rows.begin; row < patch.rows.end; row += strip_rows_) {
      const Strip strip = decodes_ ? decode_strip(matrix, row, {column, column + columns}, memory + 2 * patch_floats)
                                   : matrix.strip_at(row, column);
      for (size_t pass = 0; pass < passes_; ++pass) {
        kernels_->multiply({strip, slab_of(patch.tokens.begin, column, pass), columns, tokens,
                            sums + (row - patch.rows.begin), band_rows, column == 0 && pass == 0 && bias_ == nullptr});
      }
    }
  }
}

void activate(const Kernels& kernels, kit::Function function, const float* x, size_t count, float* out, Scales scales) {
  switch (function) {
    case kit::Function::identity:
      return kernels.identity(x, count, scales, out);
    case kit::Function::silu:
      return kernels.silu(x, count, scales, out);
    case kit::Function::gelu:
      return kernels.gelu(x, count, scales, out);
    case kit::Function::gelu_tanh:
      return kernels.gelu_tanh(x, count, scales, out);
    case kit::Function::sigmoid:
      return kernels.sigmoid(x, count, scales, out);
    case kit::Function::tanh:
      return kernels.tanh(x, count, scales, out);
    default:
      for (size_t i = 0; i < count; ++i) out[i] = scales.scale * kit::apply(function, scales.input_scale * x[i]);
  }
}

}  // namespace engine::cpu
