#include <algorithm>

#include "plugins/cuda/operations/products.hpp"

namespace engine::cuda {
namespace {

class Projection final : public Operation {
 public:
  Projection(Setup& setup, const kit::Projection& projection) : input_(setup.program.values[projection.input]) {
    const size_t most_rows = input_.rows(setup.limits.counts);
    own_rows_ = std::min(most_rows, most_rows_without_blas(setup, projection));
    own_ = (can_fuse(setup, projection) ? make_fused_product : make_plain_product)(setup, projection, own_rows_);
    if (most_rows > own_rows_) blas_ = make_blas_product(setup, projection);
  }

  void enqueue(const Frame& frame) const override {
    if (input_.rows(frame.counts) > 0) (calls_library(frame.counts) ? blas_ : own_)->enqueue(frame);
  }

  bool calls_library(const kit::Counts& counts) const override { return input_.rows(counts) > own_rows_; }

 private:
  const kit::Value& input_;
  size_t own_rows_ = 0;
  std::unique_ptr<Operation> own_;
  std::unique_ptr<Operation> blas_;
};

}  // namespace

bool can_fuse(const Setup& setup, const kit::Projection& projection) {
  const kernels::Format first = setup.matrix(projection.products[0].weight).format;
  return !projection.exact && runs_on_tensor_cores(first, setup.target) &&
         std::all_of(projection.products.begin(), projection.products.end(),
                     [&](const auto& product) { return share_a_launch(first, setup.matrix(product.weight).format); });
}

// Expanding quantised weights for cuBLAS costs about as much as two passes of the fused kernel, while 16-bit floats
// need no expanding.
size_t most_rows_without_blas(const Setup& setup, const kit::Projection& projection) {
  if (!setup.has_blas || projection.exact) return SIZE_MAX;
  if (!can_fuse(setup, projection)) return 16;
  return kernels::layout_of(setup.matrix(projection.products[0].weight).format).tiled() ? 128 : 64;
}

OtherOperand::OtherOperand(const Frame& frame, const kit::Projection& projection) {
  const kit::ValueId other = projection.finish == kit::Finish::multiply ? projection.factor : projection.residual;
  if (other == kit::none) return;
  address = frame.address(other) + projection.factor_begin * sizeof(float);
  stride = frame.width(other);
}

void add_operations(Setup& setup, const kit::Projection& projection, Operations& operations) {
  // Products that are only stored are independent, so those that cannot share a launch get one each.
  std::vector<kit::Projection> groups;
  for (const kit::Product& product : projection.products) {
    auto group = std::find_if(groups.begin(), groups.end(), [&](const kit::Projection& other) {
      return projection.finish != kit::Finish::store ||
             share_a_launch(setup.matrix(other.products[0].weight).format, setup.matrix(product.weight).format);
    });
    if (group == groups.end()) {
      group = groups.insert(groups.end(), projection);
      group->products.clear();
    }
    group->products.push_back(product);
    if (projection.finish != kit::Finish::store) group->products.back().output = projection.output;
  }
  for (const kit::Projection& group : groups) operations.push_back(std::make_unique<Projection>(setup, group));
}

}  // namespace engine::cuda
