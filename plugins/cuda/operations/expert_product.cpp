#include "plugins/cuda/operations/expert_product.hpp"

#include "plugins/cuda/operations/product_kernel.hpp"

namespace engine::cuda {
namespace {

using kernels::layout_of;

using Formats = std::vector<kernels::Format>;

int warp_bytes(const Formats& formats) { return kernels::product_stages * 2 * slot_bytes(formats); }

int token_bytes(const Formats& formats, int group_size) {
  return 2 * group_size * 16 * kernels::staged_token_units(layout_of(formats[0]).tiled());
}

int most_warps(const Target& target, const Formats& formats, int group_size) {
  constexpr int static_bytes = 1024;
  return (target.block_shared_bytes - static_bytes - token_bytes(formats, group_size)) / warp_bytes(formats);
}

}  // namespace

ExpertProduct::ExpertProduct(Setup& setup, const kernels::Matrix& first, const kernels::Matrix* second, int group_size)
    : first_(first),
      plain_(group_size == 0),
      prepare_(plain_ ? setup.kernels.need({"rows.cu"}, "normalize")
                      : setup.kernels.need({"activations.cu"}, "narrow")) {
  const Formats formats{first.format, second != nullptr ? second->format : first.format};
  ModuleSpec module{plain_ ? "expert_plain.cu" : "expert_product.cu", define_formats(formats)};
  module.defines.push_back(define("GATED", second != nullptr ? 1 : 0));
  if (!plain_) {
    warps_ = std::min(kernels::batch_product_warps, most_warps(setup.target, formats, group_size));
    block_rows_ = warps_ * kernels::tile_rows * (second != nullptr ? 1 : 2);
    shared_bytes_ = warps_ * warp_bytes(formats) + token_bytes(formats, group_size);
    module.defines.push_back(define("TOKEN_TILES", group_size / 8));
  }
  kernel_ = setup.kernels.need(module, "expert_product", shared_bytes_);
}

bool ExpertProduct::fits(const Target& target, const Formats& formats, int group_size) {
  return most_warps(target, formats, group_size) >= (group_size == 8 ? 2 : 3);
}

size_t ExpertProduct::staging_bytes(size_t rows) const {
  return rows * (plain_ ? sizeof(float) * first_.columns : sizeof(uint16_t) * padded_width(first_) + sizeof(float));
}

void ExpertProduct::enqueue(const Frame& frame, const kernels::Rows& input, size_t rows, Address staging, size_t groups,
                            kernels::ExpertProductParameters p) const {
  p.input = staging;
  if (!plain_) {
    const int width = padded_width(first_);
    p.token_scales = staging + rows * width * sizeof(uint16_t);
    frame.launch(prepare_, row_grid(rows, width),
                 kernels::NarrowParameters{input, staging, p.token_scales, width, kernels::Order::rows,
                                           first_.format == kernels::Format::bf16 ? 1 : 0});
  } else if (input.norm.kind != kernels::NormKind::none) {
    frame.launch(prepare_, row_grid(rows, input.width), kernels::NormParameters{input, staging});
  } else {
    p.input = input.data;
  }
  p.row_blocks = kernels::divide_up(first_.rows, block_rows_);
  frame.launch(kernel_, {groups * p.row_blocks, 1, warps_ * kernels::warp_size, shared_bytes_}, p);
}

}  // namespace engine::cuda
