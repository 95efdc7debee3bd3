#include "projection.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace engine::cpu {
namespace {

/// The most tokens in a job. They repay unpacking a panel, and a slab of their activations stays in the L2 cache beside
/// their sums.
constexpr size_t job_tokens = 264;
/// A multiple of every tier's tiles.
constexpr size_t token_multiple = 12;
constexpr size_t sum_floats = job_tokens * band_rows;
constexpr size_t decoded_floats = band_rows * float_slab;

const ProductKernels& kernels_for(const PackedMatrix& matrix, bool exact, const Kernels& kernels) {
  return exact && matrix.is_integer() ? kernels.floats[static_cast<size_t>(FloatFormat::f32)] : matrix.kernels();
}

size_t prepared_bytes(const ProductKernels& kernels, size_t tokens, size_t width) {
  return divide_up(width, kernels.slab) * tokens * kernels.token_bytes;
}

class ProjectionRun {
 public:
  ProjectionRun(const kit::Projection& projection, const Frame& frame, const Workspace& workspace)
      : projection_(projection),
        frame_(frame),
        kernels_(frame.kernels),
        workspace_(workspace),
        tokens_(frame.rows(projection.input)),
        width_(frame.width(projection.input)) {
    std::byte* free = workspace.shared;
    for (const kit::Product& product : projection.products) {
      const PackedMatrix& matrix = frame.matrix(product.weight);
      Part part = {&matrix,
                   &kernels_for(matrix, projection.exact, kernels_),
                   free,
                   true,
                   frame.floats(product.bias),
                   frame.floats(projection.finish == kit::Finish::store ? product.output : projection.output)};
      for (const Part& earlier : parts()) {
        if (earlier.kernels->prepare != part.kernels->prepare) continue;
        part.activations = earlier.activations;
        part.prepares = false;
      }
      if (part.prepares) free += prepared_bytes(*part.kernels, tokens_, width_);
      parts_.at(part_count_++) = part;
    }
  }

  void run() const {
    if (tokens_ == 0) return;
    frame_.pool.run(tokens_, row_grain(width_), [this](size_t token, unsigned thread) { prepare(token, thread); });

    const size_t blocks = divide_up(tokens_, job_tokens);
    const size_t block_tokens = round_up(divide_up(tokens_, blocks), token_multiple);
    size_t bands = 0;
    for (const Part& part : parts().first(projection_.finish == kit::Finish::gate ? 1 : part_count_)) {
      bands += part.bands();
    }
    frame_.pool.run(divide_up(tokens_, block_tokens) * bands, [&](size_t job, unsigned thread) {
      const size_t first_token = job / bands * block_tokens;
      size_t band = job % bands;
      const Part* part = parts_.data();
      for (; band >= part->bands(); ++part) band -= part->bands();
      const Patch patch = {{band * band_rows, std::min((band + 1) * band_rows, part->matrix->rows())},
                           {first_token, std::min(first_token + block_tokens, tokens_)}};
      compute(*part, patch, workspace_.floats_of(thread));
    });
  }

 private:
  struct Part {
    const PackedMatrix* matrix;
    const ProductKernels* kernels;
    std::byte* activations;  ///< [slab][token]
    bool prepares;           ///< or shares an earlier part's activations
    const float* bias;
    float* output;

    size_t bands() const { return divide_up(matrix->rows(), band_rows); }
  };

  /// A job's part of an output.
  struct Patch {
    Range rows;
    Range tokens;
  };

  std::span<const Part> parts() const { return {parts_.data(), part_count_}; }

  void prepare(size_t token, unsigned thread) const {
    const float* x = frame_.floats(projection_.input) + token * width_;
    if (projection_.norm) {
      kernels_.normalise(x, width_, frame_.row_norm(*projection_.norm), workspace_.floats_of(thread));
      x = workspace_.floats_of(thread);
    }
    for (const Part& part : parts()) {
      if (!part.prepares) continue;
      const ProductKernels& kernels = *part.kernels;
      for (size_t column = 0, slot = token; column < width_; column += kernels.slab, slot += tokens_) {
        kernels.prepare(x + column, std::min(kernels.slab, width_ - column),
                        part.activations + slot * kernels.token_bytes);
      }
    }
  }

  /// A strip of integer weights as f32, for a product that may not round its activations.
  Strip decode_strip(const PackedMatrix& matrix, size_t first_row, Range columns, float* strip) const {
    std::array<float, integer_slab> row = {};
    const size_t skipped = columns.begin % integer_slab;
    for (size_t i = 0; i < kernels_.strip_rows; ++i) {
      matrix.decode(first_row + i, {columns.begin - skipped, columns.end}, row.data());
      for (size_t j = 0; j < columns.end - columns.begin; ++j) strip[j * kernels_.strip_rows + i] = row[skipped + j];
    }
    return plain_strip(reinterpret_cast<std::byte*>(strip), kernels_.strip_rows * sizeof(float));
  }

  /// sums[token][band_rows] = bias + weights * activations
  void multiply(const Part& part, const Patch& patch, float* sums, float* decoded) const {
    const size_t tokens = patch.tokens.end - patch.tokens.begin;
    std::fill_n(sums, tokens * band_rows, 0.0F);
    for (size_t token = 0; part.bias != nullptr && token < tokens; ++token) {
      std::copy(part.bias + patch.rows.begin, part.bias + patch.rows.end, sums + token * band_rows);
    }
    const ProductKernels& kernels = *part.kernels;
    const bool packed = &kernels == &part.matrix->kernels();
    for (size_t column = 0, slot = patch.tokens.begin; column < width_; column += kernels.slab, slot += tokens_) {
      const size_t columns = std::min(kernels.slab, width_ - column);
      for (size_t row = patch.rows.begin; row < patch.rows.end; row += kernels_.strip_rows) {
        const Strip strip = packed ? part.matrix->strip_at(row, column)
                                   : decode_strip(*part.matrix, row, {column, column + columns}, decoded);
        kernels.multiply({strip, part.activations + slot * kernels.token_bytes, columns, tokens,
                          sums + (row - patch.rows.begin), band_rows});
      }
    }
  }

  void compute(const Part& part, const Patch& patch, float* memory) const {
    const size_t count = (patch.tokens.end - patch.tokens.begin) * band_rows;
    float* sums = memory;
    float* second_sums = sums + count;
    float* decoded = second_sums + count;

    multiply(part, patch, sums, decoded);
    const kit::Finish finish = projection_.finish;
    if (finish == kit::Finish::activate || finish == kit::Finish::gate) {
      activate(kernels_, projection_.function, sums, count);
    }
    if (finish == kit::Finish::gate) {
      multiply(parts_[1], patch, second_sums, decoded);
      kernels_.multiply(sums, second_sums, count, sums);
    }

    const float* residual = finish == kit::Finish::add ? frame_.floats(projection_.residual) : nullptr;
    const size_t rows = patch.rows.end - patch.rows.begin;
    for (size_t token = patch.tokens.begin; token < patch.tokens.end; ++token, sums += band_rows) {
      const size_t at = token * part.matrix->rows() + patch.rows.begin;
      if (residual != nullptr) {
        kernels_.add(residual + at, sums, rows, part.output + at);
      } else {
        std::copy_n(sums, rows, part.output + at);
      }
    }
  }

  const kit::Projection& projection_;
  const Frame& frame_;
  const Kernels& kernels_;
  const Workspace& workspace_;
  size_t tokens_;
  size_t width_;
  std::array<Part, 3> parts_ = {};
  size_t part_count_ = 0;
};

}  // namespace

WorkspaceSize projection_workspace(const kit::Projection& projection, const kit::Program& program,
                                   const kit::Counts& most, const Constants& constants, const Kernels& kernels) {
  const kit::Value& input = program.values[projection.input];
  WorkspaceSize size = {0, std::max(input.width(), 2 * sum_floats + decoded_floats) * sizeof(float)};
  for (const kit::Product& product : projection.products) {
    const PackedMatrix& matrix = constants.matrix(program.values[product.weight].constant);
    size.shared += prepared_bytes(kernels_for(matrix, projection.exact, kernels), input.rows(most), input.width());
  }
  return size;
}

void run_projection(const kit::Projection& projection, const Frame& frame, const Workspace& workspace) {
  ProjectionRun(projection, frame, workspace).run();
}

void activate(const Kernels& kernels, kit::Function function, float* x, size_t count) {
  if (function == kit::Function::silu) return kernels.silu(x, count, x);
  if (function == kit::Function::gelu_tanh) return kernels.gelu_tanh(x, count, x);
  for (size_t i = 0; i < count; ++i) x[i] = kit::apply(function, x[i]);
}

}  // namespace engine::cpu
