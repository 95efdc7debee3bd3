// A projection as one launch of the product kernel, after one that narrows its input if there are several tokens.
#include <algorithm>

#include "plugins/cuda/operations/products.hpp"

namespace engine::cuda {
namespace {

constexpr int most_token_tiles = 8;

class FusedProduct final : public Operation {
 public:
  FusedProduct(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : projection_(projection),
        leading_(setup.leading_norm(projection)),
        shape_{.norm = norm_kind(projection.norm),
               .finish = to_kernel(projection.finish),
               .leading_norm = leading_.has_value()} {
    for (const kit::Product& product : projection.products) shape_.matrices.push_back(&setup.matrix(product.weight));
    if (auto single = ProductKernel::plan(setup, shape_, 0)) kernels_.push_back(*single);
    for (int tiles = 1; tiles <= most_token_tiles; tiles *= 2) {
      if (!kernels_.empty() && static_cast<size_t>(kernels_.back().tokens()) >= most_rows) return;
      const std::optional<ProductKernel> kernel = ProductKernel::plan(setup, shape_, tiles);
      if (!kernel) break;
      kernels_.push_back(*kernel);
      narrow_ = setup.kernels.need({"activations.cu"}, "narrow");
      Arena workspace;
      workspace.take(sizeof(uint16_t) * padded_width(*shape_.matrices[0]) *
                     kernels::round_up(static_cast<int>(most_rows), 8 * tiles));
      token_scales_ = workspace.take(most_rows * sizeof(float));
      setup.needs.workspace(workspace.bytes());
    }
  }

  void enqueue(const Frame& frame) const override {
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const ProductKernel& kernel = *std::find_if(kernels_.begin(), kernels_.end() - 1,
                                                [&](const ProductKernel& each) { return each.tokens() >= tokens; });
    const kernels::Matrix& first = *shape_.matrices[0];
    const bool bf16 = first.format == kernels::Format::bf16;
    const OtherOperand other(frame, projection_);
    kernels::ProductParameters p{.input = frame.rows(projection_.input, projection_.norm),
                                 .leading = frame.norm_block(leading_),
                                 .narrowed = frame.workspace,
                                 .token_scales = bf16 ? 0 : frame.workspace + token_scales_,
                                 .other = other.address,
                                 .other_stride = other.stride,
                                 .finish = shape_.finish,
                                 .gating = {to_kernel(projection_.function)},
                                 .tokens = tokens};
    for (size_t i = 0; i < shape_.matrices.size(); ++i) {
      const kit::Product& product = projection_.products[i];
      p.parts[i] = {*shape_.matrices[i], frame.address(product.bias), frame.address(product.output)};
    }

    if (kernel.tokens() > 1) {
      const auto order =
          kernels::layout_of(first.format).tiled() ? kernels::Order::tile_fragments : kernels::Order::float_fragments;
      frame.launch.evenly(narrow_, row_grid(tokens, padded_width(first)),
                          kernels::NarrowParameters{p.input, p.narrowed, p.token_scales, padded_width(first), order,
                                                    bf16 ? 1 : 0, p.leading});
    }
    kernel.launch(frame, p);
  }

 private:
  kit::Projection projection_;
  std::optional<kit::NormBlock> leading_;
  ProductShape shape_;
  std::vector<ProductKernel> kernels_;  // by ascending tokens
  const Kernel* narrow_ = nullptr;
  size_t token_scales_ = 0;
};

}  // namespace

std::unique_ptr<Operation> make_fused_product(Setup& setup, const kit::Projection& projection, size_t most_rows) {
  return std::make_unique<FusedProduct>(setup, projection, most_rows);
}

}  // namespace engine::cuda
