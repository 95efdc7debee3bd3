// Projections as bare products, by cuBLAS or in plain f32, that a kernel of its own then finishes.
#include <algorithm>

#include "plugins/cuda/operations/products.hpp"

namespace engine::cuda {
namespace {

using kernels::Format;

class SeparateProducts : public Operation {
 public:
  void enqueue(const Frame& frame) const final {
    std::vector<kernels::FinishParameters> finishes;
    for (size_t i = 0; i < matrices_.size(); ++i) {
      const kit::Product& product = projection_.products[i];
      const bool is_up = projection_.finish == kit::Finish::gate && i == 1;
      const Address output = is_up ? frame.workspace + up_ : frame.address(product.output);
      const Address token_scales = multiply(frame, i, output);
      if (is_up) {
        finishes[0].other = output;
        finishes[0].other_bias = frame.address(product.bias);
        finishes[0].other_token_scales = token_scales;
      } else if (token_scales != 0 || product.bias != kit::none || projection_.finish != kit::Finish::store) {
        finishes.push_back({output, frame.address(product.bias), frame.address(projection_.residual), 0, token_scales,
                            0, to_kernel(projection_.finish), to_kernel(projection_.function), matrices_[i]->rows});
      }
    }
    for (const kernels::FinishParameters& p : finishes) {
      frame.launch(finish_, {frame.rows(projection_.input), static_cast<size_t>(kernels::divide_up(p.width, 256 * 8))},
                   p);
    }
  }

 protected:
  SeparateProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : projection_(projection), finish_(setup.kernels.need({"activations.cu"}, "finish")) {
    for (const kit::Product& product : projection.products) matrices_.push_back(&setup.matrix(product.weight));
    if (projection.finish == kit::Finish::gate) up_ = workspace_.take(most_rows * matrices_[1]->rows * sizeof(float));
  }

  // Runs product `index`; they come in order. Returns the token scales that the output still needs, or null.
  virtual Address multiply(const Frame& frame, size_t index, Address output) const = 0;

  kernels::Rows input(const Frame& frame) const {
    return {frame.address(projection_.input), frame.norm(projection_.norm), frame.width(projection_.input)};
  }

  kit::Projection projection_;
  std::vector<const kernels::Matrix*> matrices_;
  Arena workspace_;

 private:
  const Kernel* finish_;
  size_t up_ = 0;
};

class PlainProducts final : public SeparateProducts {
 public:
  PlainProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : SeparateProducts(setup, projection, most_rows) {
    for (const kernels::Matrix* matrix : matrices_) {
      kernels_.push_back(setup.kernels.need(module_for("decode_weights.cu", matrix->format), "plain_product"));
    }
    if (projection.norm) {
      normalize_ = setup.kernels.need({"rows.cu"}, "normalize");
      normalized_ = workspace_.take(most_rows * matrices_[0]->columns * sizeof(float));
    }
    setup.needs.workspace(workspace_.bytes());
  }

 private:
  Address multiply(const Frame& frame, size_t index, Address output) const override {
    const kernels::Matrix& weight = *matrices_[index];
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const Address x = normalize_ != nullptr ? frame.workspace + normalized_ : frame.address(projection_.input);
    if (normalize_ != nullptr && index == 0) {
      frame.launch(normalize_, row_grid(tokens, weight.columns), kernels::RowParameters{input(frame), x});
    }
    const Grid grid{static_cast<size_t>(kernels::divide_up(weight.rows, 4)),
                    static_cast<size_t>(std::min(65535, kernels::divide_up(tokens, kernels::plain_product_tokens))),
                    128};
    frame.launch(kernels_[index], grid, kernels::PlainProductParameters{weight, x, output, tokens});
    return 0;
  }

  std::vector<const Kernel*> kernels_;
  const Kernel* normalize_ = nullptr;
  size_t normalized_ = 0;
};

class BlasProducts final : public SeparateProducts {
 public:
  BlasProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : SeparateProducts(setup, projection, most_rows), narrow_(setup.kernels.need({"activations.cu"}, "narrow")) {
    // A feed-forward matrix of an 8B model is one slice, and its output head eight.
    constexpr size_t slice_bytes = size_t{128} << 20;
    size_t widest = 0;
    size_t expanded_bytes = 0;
    for (const kernels::Matrix* matrix : matrices_) {
      // bf16 has the range of f32, which spares the activations their scales.
      Operand operand{.bf16 = matrix->format != Format::f16 && setup.target.tier >= 80,
                      .depth = matrix->chunks * kernels::layout_of(matrix->format).columns(),
                      .slice_rows = matrix->rows};
      if (matrix->format != (operand.bf16 ? Format::bf16 : Format::f16)) {
        const size_t row_bytes = operand.depth * sizeof(uint16_t);
        operand.expand = setup.kernels.need(module_for("decode_weights.cu", matrix->format), "expand");
        operand.slice_rows = std::min(kernels::round_up(matrix->rows, kernels::tile_rows),
                                      kernels::round_up(static_cast<int>(slice_bytes / row_bytes), 256));
        expanded_bytes = std::max(expanded_bytes, row_bytes * operand.slice_rows);
      }
      widest = std::max<size_t>(widest, operand.depth);
      operands_.push_back(operand);
    }
    narrowed_ = workspace_.take(most_rows * widest * sizeof(uint16_t));
    token_scales_ = workspace_.take(most_rows * sizeof(float));
    expanded_ = workspace_.take(expanded_bytes);
    setup.needs.workspace(workspace_.bytes());
  }

 private:
  struct Operand {
    bool bf16 = false;
    int depth = 0;
    int slice_rows = 0;
    const Kernel* expand = nullptr;  // null if cuBLAS reads the weights where they lie
  };

  Address multiply(const Frame& frame, size_t index, Address output) const override {
    const kernels::Matrix& weight = *matrices_[index];
    const Operand& operand = operands_[index];
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const Address x = frame.workspace + narrowed_;
    const Address token_scales = operand.bf16 ? 0 : frame.workspace + token_scales_;
    if (index == 0 || operand.bf16 != operands_[index - 1].bf16 || operand.depth != operands_[index - 1].depth) {
      Grid grid = row_grid(tokens, operand.depth);
      grid.threads = std::min(grid.threads, 256);  // with many rows, small blocks hide each other's barriers
      frame.launch(narrow_, grid,
                   kernels::NarrowParameters{input(frame), x, token_scales, operand.depth, kernels::Order::rows,
                                             operand.bf16 ? 1 : 0});
    }

    const Address weights = operand.expand != nullptr ? frame.workspace + expanded_ : weight.data;
    for (int first = 0; first < weight.rows; first += operand.slice_rows) {
      const int rows = std::min(operand.slice_rows, weight.rows - first);
      if (operand.expand != nullptr) {
        const Grid grid{static_cast<size_t>(kernels::divide_up(rows, kernels::tile_rows)) *
                            kernels::divide_up(operand.depth, kernels::tile_columns),
                        1, 128};
        frame.launch(operand.expand, grid, kernels::ExpandParameters{weight, weights, first, operand.bf16 ? 1 : 0});
      }
      frame.gpu.multiply(
          {output + first * sizeof(float), x, weights, tokens, rows, operand.depth, weight.rows, operand.bf16},
          frame.launch.stream());
    }
    return token_scales;
  }

  const Kernel* narrow_;
  std::vector<Operand> operands_;
  size_t narrowed_ = 0;
  size_t token_scales_ = 0;
  size_t expanded_ = 0;
};

}  // namespace

std::unique_ptr<Operation> make_blas_product(Setup& setup, const kit::Projection& projection) {
  return std::make_unique<BlasProducts>(setup, projection,
                                        setup.program.values[projection.input].rows(setup.limits.counts));
}

std::unique_ptr<Operation> make_plain_product(Setup& setup, const kit::Projection& projection, size_t most_rows) {
  return std::make_unique<PlainProducts>(setup, projection, most_rows);
}

}  // namespace engine::cuda
