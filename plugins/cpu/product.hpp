// A packed matrix times the activations of many tokens, a patch at a time. Linears and experts are made of these.
#pragma once

#include <algorithm>
#include <engine/kit/ops.hpp>

#include "arithmetic.hpp"
#include "packed_matrix.hpp"

namespace engine::cpu {

/// The most tokens in a patch. They repay unpacking a panel, and a slab of their activations stays in the L2 cache
/// beside their sums.
constexpr size_t patch_tokens = 264;

/// What a thread needs for two patches of sums, and for a strip of decoded weights.
constexpr size_t patch_floats = patch_tokens * band_rows;
constexpr size_t product_thread_floats = 2 * patch_floats + band_rows * float_slab;

/// A job's part of an output: at most a band of rows.
struct Patch {
  Range rows;
  Range tokens;

  size_t row_count() const { return rows.end - rows.begin; }
  size_t token_count() const { return tokens.end - tokens.begin; }
};

/// The tokens in each patch, if so many are shared out evenly in whole tiles.
size_t tokens_per_patch(size_t tokens);

/// The first thing to do is to prepare each token's activations, which then lie as [slab][pass][token].
class Product {
 public:
  Product() = default;
  /// `bias` may be null, and has a row for each expert.
  Product(const PackedMatrix& matrix, const float* bias, bool exact, const Kernels& kernels, size_t tokens);

  size_t rows() const { return matrix_->rows(); }
  size_t width() const { return matrix_->width(); }
  size_t bands() const { return divide_up(rows(), band_rows); }
  Range band(size_t index) const { return {index * band_rows, std::min((index + 1) * band_rows, rows())}; }

  size_t activation_bytes() const;
  /// Takes activation_bytes() from `free`.
  void place(std::byte*& free);
  /// Reads the activations of another product with the same input, if they have the right form.
  bool share_with(const Product& other);

  /// These do nothing if the activations are shared. `columns` start a run.
  void prepare(size_t token, Range columns, const float* x) const;
  void copy_token(size_t source, size_t destination) const;

  /// sums[token][band_rows] = bias + weights * activations. `memory` is the thread's product_thread_floats.
  void multiply(size_t expert, const Patch& patch, float* sums, float* memory) const;

 private:
  std::byte* slab_of(size_t token, size_t column, size_t pass) const {
    return activations_ + ((column / kernels_->slab * passes_ + pass) * tokens_ + token) * kernels_->token_bytes;
  }
  Strip decode_strip(const PackedMatrix& matrix, size_t first_row, Range columns, float* strip) const;

  const PackedMatrix* matrix_ = nullptr;
  const float* bias_ = nullptr;
  const ProductKernels* kernels_ = nullptr;
  bool decodes_ = false;  ///< integer weights to f32, since the activations may not be rounded
  size_t strip_rows_ = 0;
  size_t tokens_ = 0;
  size_t passes_ = 1;  ///< a second one multiplies what rounding left of the activations
  std::byte* activations_ = nullptr;
  bool shares_ = false;
};

/// out = scale * function(input_scale * x)
void activate(const Kernels& kernels, kit::Function function, const float* x, size_t count, float* out,
              Scales scales = {});

}  // namespace engine::cpu
