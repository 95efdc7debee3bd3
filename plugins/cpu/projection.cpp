#include "projection.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "product.hpp"

namespace engine::cpu {
namespace {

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
    for (const kit::Product& described : projection.products) {
      Product product(frame.matrix(described.weight), frame.floats(described.bias), projection.exact, kernels_,
                      tokens_);
      const auto shares = [&](const Product& earlier) { return product.share_with(earlier); };
      if (std::ranges::none_of(products(), shares)) product.place(free);
      products_.at(count_++) = product;
    }
  }

  void run() const {
    if (tokens_ == 0) return;
    frame_.pool.run(tokens_, row_grain(width_), [this](size_t token, unsigned thread) { prepare(token, thread); });

    const size_t step = tokens_per_patch(tokens_);
    size_t bands = 0;
    for (const Product& product : products().first(projection_.finish == kit::Finish::gate ? 1 : count_)) {
      bands += product.bands();
    }
    frame_.pool.run(divide_up(tokens_, step) * bands, [&](size_t job, unsigned thread) {
      const size_t first_token = job / bands * step;
      size_t band = job % bands;
      size_t index = 0;
      for (; band >= products_[index].bands(); ++index) band -= products_[index].bands();
      const Patch patch = {products_[index].band(band), {first_token, std::min(first_token + step, tokens_)}};
      compute(index, patch, workspace_.floats_of(thread));
    });
  }

 private:
  std::span<const Product> products() const { return {products_.data(), count_}; }

  void prepare(size_t token, unsigned thread) const {
    const float* x = frame_.normalised_row(projection_.input, token, projection_.norm, workspace_.floats_of(thread));
    for (const Product& product : products()) product.prepare(token, {0, width_}, x);
  }

  void compute(size_t index, const Patch& patch, float* memory) const {
    const size_t count = patch.token_count() * band_rows;
    float* sums = memory;
    products_[index].multiply(0, patch, sums, memory);
    const kit::Finish finish = projection_.finish;
    if (finish != kit::Finish::store && finish != kit::Finish::add) {
      activate(kernels_, projection_.function, sums, count, sums);
    }
    if (finish == kit::Finish::gate) products_[1].multiply(0, patch, sums + count, memory);

    const size_t stride = products_[index].rows();
    float* output =
        frame_.floats(finish == kit::Finish::store ? projection_.products[index].output : projection_.output);
    if (finish == kit::Finish::add) {
      write(patch, sums, kernels_.add, {frame_.floats(projection_.residual), stride}, {output, stride});
    } else if (finish == kit::Finish::multiply) {
      const Rows factor = {frame_.floats(projection_.factor) + projection_.factor_begin,
                           frame_.width(projection_.factor)};
      write(patch, sums, kernels_.multiply, factor, {output, stride});
    } else {
      if (finish == kit::Finish::gate) kernels_.multiply(sums, sums + count, count, sums);
      write(patch, sums, nullptr, {output, stride}, {output, stride});
    }
  }

  struct Rows {
    float* first;
    size_t stride;

    float* at(size_t token, const Patch& patch) const { return first + token * stride + patch.rows.begin; }
  };

  /// output = combine(sums, other), or the sums alone.
  static void write(const Patch& patch, const float* sums, decltype(Kernels::add) combine, Rows other, Rows output) {
    // Each token's share is in a page of its own, where no hardware prefetcher follows.
    constexpr size_t tokens_ahead = 6;
    for (size_t token = patch.tokens.begin; token < patch.tokens.end; ++token, sums += band_rows) {
      for (size_t i = 0; token + tokens_ahead < patch.tokens.end && i < band_rows;
           i += cache_line_bytes / sizeof(float)) {
        __builtin_prefetch(output.at(token + tokens_ahead, patch) + i, 1, 2);
        if (combine != nullptr) __builtin_prefetch(other.at(token + tokens_ahead, patch) + i, 0, 2);
      }
      if (combine != nullptr) {
        combine(sums, other.at(token, patch), patch.row_count(), output.at(token, patch));
      } else {
        std::copy_n(sums, patch.row_count(), output.at(token, patch));
      }
    }
  }

  const kit::Projection& projection_;
  const Frame& frame_;
  const Kernels& kernels_;
  const Workspace& workspace_;
  size_t tokens_;
  size_t width_;
  std::array<Product, 3> products_ = {};
  size_t count_ = 0;
};

}  // namespace

WorkspaceSize projection_workspace(const kit::Projection& projection, const Outline& outline) {
  WorkspaceSize size = {0, std::max(outline.width(projection.input), product_thread_floats) * sizeof(float)};
  for (const kit::Product& product : projection.products) {
    size.shared += Product(outline.matrix(product.weight), nullptr, projection.exact, outline.kernels,
                           outline.rows(projection.input))
                       .activation_bytes();
  }
  return size;
}

void run_projection(const kit::Projection& projection, const Frame& frame, const Workspace& workspace) {
  ProjectionRun(projection, frame, workspace).run();
}

}  // namespace engine::cpu
