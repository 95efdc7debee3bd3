// Launches kernels/product.cu.
#include <algorithm>
#include <set>

#include "plugins/cuda/operations/products.hpp"

namespace engine::cuda {
namespace {

using kernels::divide_up;
using kernels::Format;

constexpr int most_token_tiles = 8;

// The kernel for up to `tokens` at a time, and its grid of warps.
struct Variant {
  const Kernel* kernel = nullptr;
  int tokens = 0;
  int job_rows = 0;
  int jobs = 0;
  int row_warps = 0;
  int column_warps = 0;
  int shared_bytes = 0;
};

// The grid of at most `warps` warps that gets through a block's jobs in the fewest steps, with the most warps on a tie.
void arrange_warps(Variant& variant, int warps, int block_jobs, int jobs_each, int chunks) {
  constexpr double round_cost = 0.25;  // in tiles: the barrier and the sums
  double least = 0;
  for (int rows = jobs_each; rows <= std::min(warps, block_jobs); rows += jobs_each) {
    const int columns = std::min(warps / rows, chunks);
    const double cost = divide_up(block_jobs, rows) * (divide_up(chunks, columns) + round_cost);
    if (variant.row_warps == 0 || cost < least ||
        (cost == least && rows * columns > variant.row_warps * variant.column_warps)) {
      least = cost;
      variant.row_warps = rows;
      variant.column_warps = columns;
    }
  }
}

class FusedProduct final : public Operation {
 public:
  FusedProduct(Setup& setup, const kit::Projection& projection, size_t most_rows)
      : projection_(projection), blocks_(setup.target.multiprocessors) {
    for (const kit::Product& product : projection.products) matrices_.push_back(&setup.matrix(product.weight));
    const kernels::Layout layout = kernels::layout_of(matrices_[0]->format);
    padded_width_ = matrices_[0]->chunks * layout.columns();

    add_variant(setup, 0);
    for (int tiles = 1; tiles <= most_token_tiles; tiles *= 2) {
      if (!variants_.empty() && static_cast<size_t>(variants_.back().tokens) >= most_rows) return;
      if (!add_variant(setup, tiles)) break;
      narrow_ = setup.kernels.need({"activations.cu"}, "narrow");
      Arena workspace;
      workspace.take(sizeof(uint16_t) * padded_width_ * kernels::round_up(static_cast<int>(most_rows), 8 * tiles));
      token_scales_ = workspace.take(most_rows * sizeof(float));
      setup.needs.workspace(workspace.bytes());
    }
  }

  void enqueue(const Frame& frame) const override {
    const auto tokens = static_cast<int>(frame.rows(projection_.input));
    const Variant& variant = *std::find_if(variants_.begin(), variants_.end() - 1,
                                           [&](const Variant& each) { return each.tokens >= tokens; });
    const Format format = matrices_[0]->format;
    kernels::ProductParameters p{
        .input = {frame.address(projection_.input), frame.norm(projection_.norm), frame.width(projection_.input)},
        .narrowed = frame.workspace,
        .token_scales = format == Format::bf16 ? 0 : frame.workspace + token_scales_,
        .residual = frame.address(projection_.residual),
        .finish = to_kernel(projection_.finish),
        .function = to_kernel(projection_.function),
        .tokens = tokens,
        .jobs = variant.jobs,
        .row_warps = variant.row_warps,
        .column_warps = variant.column_warps};
    int job = 0;
    for (size_t i = 0; i < std::size(p.parts); ++i) {
      p.parts[i].first_job = job;
      if (i >= matrices_.size()) continue;
      const kit::Product& product = projection_.products[i];
      p.parts[i] = {*matrices_[i], frame.address(product.bias), frame.address(product.output), job};
      job += divide_up(matrices_[i]->rows, variant.job_rows);
    }

    if (variant.tokens > 1) {
      const auto order =
          kernels::layout_of(format).tiled() ? kernels::Order::tile_fragments : kernels::Order::float_fragments;
      frame.launch(narrow_, row_grid(tokens, padded_width_),
                   kernels::NarrowParameters{p.input, p.narrowed, p.token_scales, padded_width_, order,
                                             format == Format::bf16 ? 1 : 0});
    }
    frame.launch(variant.kernel,
                 {static_cast<size_t>(blocks_), static_cast<size_t>(divide_up(tokens, variant.tokens)),
                  variant.row_warps * variant.column_warps * kernels::warp_size, variant.shared_bytes},
                 p);
  }

 private:
  // False if shared memory is too small for it.
  bool add_variant(Setup& setup, int token_tiles) {
    const bool single = token_tiles == 0;
    Variant variant{.tokens = single ? 1 : 8 * token_tiles,
                    .job_rows = single ? kernels::tile_rows : kernels::batch_job_rows};
    std::set<Format> formats;
    int tile_bytes = 0;
    for (const kernels::Matrix* matrix : matrices_) {
      formats.insert(matrix->format);
      tile_bytes = std::max(tile_bytes, kernels::layout_of(matrix->format).tile_bytes());
      variant.jobs += divide_up(matrix->rows, variant.job_rows);
    }

    constexpr int static_bytes = 256;
    const int spans = divide_up(padded_width_, kernels::tile_columns);
    const int input_bytes = single ? spans * (kernels::tile_columns * 2 + 4) + kernels::single_product_warps * 4 : 0;
    const int warp_bytes = kernels::product_stages * variant.job_rows / kernels::tile_rows * tile_bytes +
                           (single ? 2 : variant.tokens) * (variant.job_rows + kernels::partial_padding) * 4;
    // From 32 tokens on, the sums leave no registers for a second block anyway.
    const int budget = token_tiles <= 2 ? setup.shared_bytes_beside_next() : setup.target.block_shared_bytes;
    const int warps = std::min(single ? kernels::single_product_warps : kernels::batch_product_warps,
                               (budget - static_bytes - input_bytes) / warp_bytes);
    if (warps < (token_tiles == 1 ? 2 : 4)) return false;

    const int jobs_each = projection_.finish == kit::Finish::gate ? 2 : 1;
    arrange_warps(variant, warps, divide_up(variant.jobs / jobs_each, blocks_) * jobs_each, jobs_each,
                  matrices_[0]->chunks);
    variant.shared_bytes = input_bytes + variant.row_warps * variant.column_warps * warp_bytes;
    if (single) variant.shared_bytes = std::max(variant.shared_bytes, budget - static_bytes);

    const kernels::NormKind norm = single ? norm_kind(projection_.norm) : kernels::NormKind::none;
    ModuleSpec module{"product.cu",
                      {define("TOKEN_TILES", token_tiles), define("NORM", static_cast<int>(norm)),
                       define("WHOLE_OCTETS", !single || matrices_[0]->columns % 8 == 0 ? 1 : 0)}};
    auto format = formats.begin();
    for (const char* name : {"FORMAT_0=", "FORMAT_1=", "FORMAT_2="}) {
      module.defines.push_back(name + format_name(*format));
      if (std::next(format) != formats.end()) ++format;
    }
    variant.kernel = setup.kernels.need(module, "product", variant.shared_bytes);
    variants_.push_back(variant);
    return true;
  }

  kit::Projection projection_;
  int blocks_;
  std::vector<const kernels::Matrix*> matrices_;
  std::vector<Variant> variants_;  // by ascending tokens
  const Kernel* narrow_ = nullptr;
  int padded_width_ = 0;
  size_t token_scales_ = 0;
};

}  // namespace

bool runs_on_tensor_cores(Format format, const Target& target) {
  return format != Format::f32 && target.tier >= (format == Format::bf16 ? 80 : 75);
}

bool share_a_launch(Format a, Format b) {
  return a == b || (kernels::layout_of(a).tiled() && kernels::layout_of(b).tiled());
}

std::unique_ptr<Operation> make_fused_product(Setup& setup, const kit::Projection& projection, size_t most_rows) {
  return std::make_unique<FusedProduct>(setup, projection, most_rows);
}

}  // namespace engine::cuda
