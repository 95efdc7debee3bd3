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
      const Address output = is_up ? frame.workspace : frame.address(product.output);
      const Remainder left = multiply(frame, i, output);
      if (is_up) {
        finishes[0].other = output;
        finishes[0].other_bias = left.bias;
        finishes[0].other_token_scales = left.token_scales;
        finishes[0].other_stride = finishes[0].width;
      } else if (left.token_scales != 0 || left.bias != 0 || projection_.finish != kit::Finish::store) {
        const OtherOperand other(frame, projection_);
        finishes.push_back({output, left.bias, other.address, 0, left.token_scales, 0, to_kernel(projection_.finish),
                            to_kernel(projection_.function), matrices_[i]->rows, other.stride});
      }
    }
    if (leaves_gate_open_) return;
    for (const kernels::FinishParameters& p : finishes)
      frame.launch(finish_, octet_grid(frame.rows(projection_.input), p.width), p);
  }

 protected:
  SeparateProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : projection_(projection), finish_(setup.kernels.need({"activations.cu"}, "finish")) {
    for (const kit::Product& product : projection.products) matrices_.push_back(&setup.matrix(product.weight));
    if (projection.finish == kit::Finish::gate) workspace_.take(most_rows * matrices_[1]->rows * sizeof(float));
  }

  // What a product's output still needs; either may be null.
  struct Remainder {
    Address token_scales = 0;
    Address bias = 0;
  };

  // Runs product `index`; they come in order.
  virtual Remainder multiply(const Frame& frame, size_t index, Address output) const = 0;

  kernels::Rows input(const Frame& frame) const { return frame.rows(projection_.input, projection_.norm); }
  Address bias(const Frame& frame, size_t index) const { return frame.address(projection_.products[index].bias); }

  kit::Projection projection_;
  std::vector<const kernels::Matrix*> matrices_;
  Arena workspace_;  // starts with the product of up
  bool leaves_gate_open_ = false;

 private:
  const Kernel* finish_;
};

class PlainProducts final : public SeparateProducts {
 public:
  PlainProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : SeparateProducts(setup, projection, most_rows) {
    for (const kernels::Matrix* matrix : matrices_) {
      const ModuleSpec module = module_for("decode_weights.cu", matrix->format);
      row_kernels_.push_back(setup.kernels.need(module, "multiply_row"));
      block_kernels_.push_back(setup.kernels.need(module, "multiply_block"));
    }
    if (projection.norm) {
      normalize_ = setup.kernels.need({"rows.cu"}, "normalize");
      normalized_ = workspace_.take(most_rows * matrices_[0]->columns * sizeof(float));
    }
    setup.needs.workspace(workspace_.bytes());
  }

 private:
  Remainder multiply(const Frame& frame, size_t index, Address output) const override {
    const kernels::Matrix& weight = *matrices_[index];
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const auto blocks = [&](int rows) {
      return static_cast<size_t>(kernels::divide_up(rows, kernels::plain_tile)) *
             kernels::divide_up(tokens, kernels::plain_tile);
    };
    // Too few blocks would leave most of the card idle.
    const bool by_blocks = tokens > 2 * kernels::plain_row_tokens && blocks(matrices_[0]->rows) >= 16;
    kernels::PlainProductParameters p{{weight, bias(frame, index), output}, input(frame), tokens};
    if (projection_.norm && (by_blocks || projection_.norm->centred)) {
      const Address normalized = frame.workspace + normalized_;
      if (index == 0)
        frame.launch.evenly(normalize_, row_grid(tokens, weight.columns), kernels::NormParameters{p.input, normalized});
      p.input = {normalized, {}, weight.columns};
    }
    if (by_blocks) {
      frame.launch(block_kernels_[index], {.x = blocks(weight.rows)}, p);
    } else {
      frame.launch.evenly(
          row_kernels_[index],
          {static_cast<size_t>(weight.rows), static_cast<size_t>(kernels::divide_up(tokens, kernels::plain_row_tokens)),
           std::min(256, row_grid(1, weight.columns).threads)},
          p);
    }
    return {};
  }

  std::vector<const Kernel*> row_kernels_;
  std::vector<const Kernel*> block_kernels_;
  const Kernel* normalize_ = nullptr;
  size_t normalized_ = 0;
};

// Brings the largest of quantised weights to about 2^10: the gain leaves their scales below 2^-9, and a quant has at
// most seven bits and a sign. The cap keeps the factor and its inverse normal when all scales are tiny.
float expanding_factor(const kernels::Matrix& weight) {
  return kernels::layout_of(weight.format).tiled() ? std::min(weight.gain, 0x1p100F) * 0x1p12F : 1;
}

class BlasProducts final : public SeparateProducts {
 public:
  BlasProducts(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : SeparateProducts(setup, projection, most_rows),
        narrow_(setup.kernels.need({"activations.cu"}, "narrow")),
        leading_(setup.leading_norm(projection)) {
    leaves_gate_open_ = setup.open_gates.contains(projection.output);
    if (const auto open = setup.open_gates.find(projection.input); open != setup.open_gates.end()) {
      open_gate_ = open->second;
      workspace_.take(most_rows * matrices_[0]->columns * sizeof(float));
    }
    const size_t spent_bytes = open_gate_ ? workspace_.bytes() : 0;  // the product of up, once it has been narrowed
    token_scales_ = workspace_.take(most_rows * sizeof(float));      // next after up, on both sides of an open gate

    // A feed-forward matrix of an 8B model is one slice, and its output head eight.
    constexpr size_t slice_bytes = size_t{128} << 20;
    size_t widest = 0;
    size_t expanded_bytes = 0;
    for (const kernels::Matrix* matrix : matrices_) {
      Operand operand{.bf16 = multiplies_in_bf16(matrix->format, setup.target),
                      .depth = padded_width(*matrix),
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
    expanded_ = expanded_bytes <= spent_bytes ? 0 : workspace_.take(expanded_bytes);
    setup.needs.workspace(workspace_.bytes());
  }

 private:
  struct Operand {
    bool bf16 = false;
    int depth = 0;
    int slice_rows = 0;
    const Kernel* expand = nullptr;  // null if cuBLAS reads the weights where they lie
  };

  Remainder multiply(const Frame& frame, size_t index, Address output) const override {
    const kernels::Matrix& weight = *matrices_[index];
    const Operand& operand = operands_[index];
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const Address x = frame.workspace + narrowed_;
    if (index == 0 || operand.bf16 != operands_[index - 1].bf16 || operand.depth != operands_[index - 1].depth) {
      narrow(frame, index);
    }

    const float factor = expanding_factor(weight);
    const Address weights = operand.expand != nullptr ? frame.workspace + expanded_ : weight.data;
    for (int first = 0; first < weight.rows; first += operand.slice_rows) {
      const int rows = std::min(operand.slice_rows, weight.rows - first);
      if (operand.expand != nullptr) {
        const Grid grid{static_cast<size_t>(kernels::divide_up(rows, kernels::tile_rows)) *
                            kernels::divide_up(operand.depth, kernels::tile_columns),
                        1, 128};
        frame.launch(operand.expand, grid,
                     kernels::ExpandParameters{weight, weights, first, operand.bf16 ? 1 : 0, factor});
      }
      frame.gpu.multiply({output + first * sizeof(float), x, weights, tokens, rows, operand.depth, weight.rows,
                          operand.bf16, 1 / factor},
                         frame.launch.stream());
    }
    return {operand.bf16 ? 0 : frame.workspace + token_scales_, bias(frame, index)};
  }

  void narrow(const Frame& frame, size_t index) const {
    const Operand& operand = operands_[index];
    kernels::NarrowParameters p{.input = input(frame),
                                .output = frame.workspace + narrowed_,
                                .token_scales = frame.workspace + token_scales_,
                                .padded_width = operand.depth,
                                .order = kernels::Order::rows,
                                .bf16 = operand.bf16 ? 1 : 0,
                                .leading = frame.norm_block(leading_)};
    if (open_gate_) {
      p.up = frame.workspace;
      p.function = to_kernel(open_gate_->function);
      p.scaled = open_gate_->scaled ? 1 : 0;
    }
    frame.launch(narrow_, row_grid(frame.rows(projection_.input), operand.depth), p);
  }

  const Kernel* narrow_;
  std::optional<kit::NormBlock> leading_;
  std::optional<OpenGate> open_gate_;
  std::vector<Operand> operands_;
  size_t narrowed_ = 0;
  size_t token_scales_ = 0;
  size_t expanded_ = 0;
};

}  // namespace

bool multiplies_in_bf16(Format format, const Target& target) {
  return (format == Format::bf16 || format == Format::f32) && target.tier >= 80;
}

std::unique_ptr<Operation> make_blas_product(Setup& setup, const kit::Projection& projection) {
  return std::make_unique<BlasProducts>(setup, projection,
                                        setup.program.values[projection.input].rows(setup.limits.counts));
}

std::unique_ptr<Operation> make_plain_product(Setup& setup, const kit::Projection& projection, size_t most_rows) {
  return std::make_unique<PlainProducts>(setup, projection, most_rows);
}

}  // namespace engine::cuda
