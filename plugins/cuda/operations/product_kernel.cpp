#include "plugins/cuda/operations/product_kernel.hpp"

#include <algorithm>
#include <set>

namespace engine::cuda {

using kernels::divide_up;
using kernels::Format;

bool runs_on_tensor_cores(Format format, const Target& target) {
  return format != Format::f32 && target.tier >= (format == Format::bf16 ? 80 : 75);
}

bool share_a_launch(Format a, Format b) {
  return a == b || (kernels::layout_of(a).tiled() && kernels::layout_of(b).tiled());
}

int padded_width(const kernels::Matrix& matrix) { return matrix.chunks * kernels::layout_of(matrix.format).columns(); }

std::vector<std::string> define_formats(const std::vector<Format>& formats) {
  std::vector<std::string> defines(3);
  for (size_t i = 0; i < defines.size(); ++i) {
    defines[i] = "FORMAT_" + std::to_string(i) + "=" + format_name(formats[std::min(i, formats.size() - 1)]);
  }
  return defines;
}

int slot_bytes(const std::vector<Format>& formats) {
  int bytes = 0;
  for (const Format format : formats) bytes = std::max(bytes, kernels::layout_of(format).tile_bytes());
  return bytes;
}

std::optional<ProductKernel> ProductKernel::plan(Setup& setup, const ProductShape& shape, int token_tiles) {
  const bool single = token_tiles == 0;
  const bool gated = shape.finish == kernels::Finish::gate;
  const int job_rows = single ? kernels::tile_rows : kernels::batch_job_rows;
  const int experts_below = gated ? std::max(1, shape.top_k) : 1;
  const kernels::Matrix& first = *shape.matrices[0];
  const int width = shape.top_k > 0 && !gated ? shape.top_k * padded_width(first) : first.columns;

  ProductKernel planned;
  planned.tokens_ = single ? 1 : 8 * token_tiles;
  planned.blocks_ = setup.target.multiprocessors;
  std::set<Format> formats;
  for (const kernels::Matrix* matrix : shape.matrices) {
    formats.insert(matrix->format);
    planned.first_jobs_.push_back(planned.jobs_);
    planned.jobs_ += divide_up(matrix->rows, job_rows) * experts_below;
  }

  const int static_bytes = 768 + 8 * shape.top_k;
  const int spans = divide_up(width, kernels::tile_columns);
  const int input_bytes = single ? spans * (kernels::tile_columns * 2 + 64 + 4) + kernels::single_product_warps * 4 : 0;
  const int stage_bytes = job_rows / kernels::tile_rows * slot_bytes({formats.begin(), formats.end()});
  const int warp_bytes = kernels::product_stages * stage_bytes +
                         (single ? 2 : planned.tokens_) * (job_rows + kernels::partial_padding) * 4;
  // From 32 tokens on, the sums leave no registers for a second block anyway.
  const int budget =
      (token_tiles <= 2 ? setup.shared_bytes_beside_next() : setup.target.block_shared_bytes) - static_bytes;
  const int warps = std::min(single ? kernels::single_product_warps : kernels::batch_product_warps,
                             (budget - input_bytes) / warp_bytes);
  if (warps < (token_tiles == 1 ? 2 : 4)) return std::nullopt;
  planned.arrange_warps(warps, gated ? 2 : 1, divide_up(width, kernels::layout_of(first.format).columns()));

  // With few tokens it takes all that it may, so that no multiprocessor gets two blocks of one kernel.
  const int all_bytes = budget + (single ? 0 : setup.shared_bytes_lent());
  planned.shared_bytes_ = token_tiles <= 2 ? all_bytes : planned.row_warps_ * planned.column_warps_ * warp_bytes;
  const auto known = [&](const char* name, auto value) { return define(name, single ? static_cast<int>(value) : 0); };
  ModuleSpec module{"product.cu", define_formats({formats.begin(), formats.end()})};
  module.defines.insert(
      module.defines.end(),
      {define("TOKEN_TILES", token_tiles), known("WIDTH", width), known("NORM", shape.norm),
       known("LEADING_NORM", shape.leading_norm), known("FINISH", shape.finish), known("TOP_K", shape.top_k),
       known("ROW_WARPS", planned.row_warps_), known("COLUMN_WARPS", planned.column_warps_)});
  planned.kernel_ = setup.kernels.need(module, "product", planned.shared_bytes_);
  return planned;
}

// The grid of at most `warps` warps that gets through a block's jobs in the fewest steps, with the most warps on a tie.
void ProductKernel::arrange_warps(int warps, int jobs_each, int chunks) {
  const double round_cost = 25 / 100.0;  // in tiles: the barrier and the sums
  const int block_jobs = divide_up(jobs_ / jobs_each, blocks_) * jobs_each;
  double least = 0;
  for (int rows = jobs_each; rows <= std::min(warps, block_jobs); rows += jobs_each) {
    const int columns = std::min(warps / rows, chunks);
    const double cost = divide_up(block_jobs, rows) * (divide_up(chunks, columns) + round_cost);
    if (row_warps_ == 0 || cost < least || (cost == least && rows * columns > row_warps_ * column_warps_)) {
      least = cost;
      row_warps_ = rows;
      column_warps_ = columns;
    }
  }
}

void ProductKernel::launch(const Frame& frame, kernels::ProductParameters p) const {
  for (size_t i = 0; i < std::size(p.parts); ++i)
    p.parts[i].first_job = i < first_jobs_.size() ? first_jobs_[i] : jobs_;
  p.jobs = jobs_;
  p.row_warps = row_warps_;
  p.column_warps = column_warps_;
  frame.launch(kernel_,
               {static_cast<size_t>(blocks_), static_cast<size_t>(divide_up(p.tokens, tokens_)),
                row_warps_ * column_warps_ * kernels::warp_size, shared_bytes_},
               p);
}

}  // namespace engine::cuda
