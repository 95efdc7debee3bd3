// An expert block, with nothing that waits for the host. One token takes two launches of the product kernel. Several
// are sorted by expert, multiplied in groups, and mixed.
#include <algorithm>

#include "plugins/cuda/operations/expert_product.hpp"
#include "plugins/cuda/operations/product_kernel.hpp"
#include "plugins/cuda/operations/router.hpp"

namespace engine::cuda {
namespace {

class Experts final : public Operation {
 public:
  Experts(Setup& setup, const kit::ExpertBlock& block)
      : block_(block),
        gate_(setup.matrix(block.gate.weight)),
        up_(setup.matrix(block.up.weight)),
        down_(setup.matrix(block.down.weight)),
        experts_(static_cast<int>(setup.program.values[block.gate.weight].dimensions[0])),
        top_k_(static_cast<int>(block.top_k)),
        group_(setup.kernels.need({"routing.cu"}, "group_picks", 4 * experts_)),
        mix_(setup.kernels.need({"routing.cu"}, "mix")) {
    if (block.routing) router_.emplace(setup, *block.routing);
    const size_t rows = setup.program.values[block.input].rows(setup.limits.counts);
    if (!block.exact && share_a_launch(gate_.format, up_.format) && runs_on_tensor_cores(gate_.format, setup.target) &&
        runs_on_tensor_cores(down_.format, setup.target)) {
      plan_tensor_cores(setup, rows * top_k_);
    } else {
      add_grouping(setup, 0);
    }
    lay_out_workspace(setup, rows);
  }

  void enqueue(const Frame& frame) const override {
    const size_t rows = frame.rows(block_.input);
    if (rows == 0) return;
    const kernels::Choices choices{router_ ? frame.workspace + ids_ : frame.address(block_.ids),
                                   router_ ? frame.workspace + weights_ : frame.address(block_.weights), top_k_,
                                   experts_};
    if (router_) router_->enqueue(frame, choices.ids, choices.weights);
    if (rows == 1 && single_gate_ && single_down_) {
      enqueue_single(frame, choices);
    } else {
      enqueue_groups(frame, choices, rows);
    }
  }

 private:
  struct Grouping {
    int size;  // 0 for none
    ExpertProduct gate;
    ExpertProduct down;
  };

  void add_grouping(Setup& setup, int size) {
    groupings_.push_back({size, ExpertProduct(setup, gate_, &up_, size), ExpertProduct(setup, down_, nullptr, size)});
  }

  // Picks fall unevenly, so a size serves until the average expert would fill three quarters of a group.
  bool serves(int size, size_t picks) const { return picks * 100 <= static_cast<size_t>(size) * experts_ * 75; }

  void plan_tensor_cores(Setup& setup, size_t most_picks) {
    if (top_k_ <= kernels::warp_size) {
      const auto finish = block_.residual != kit::none ? kernels::Finish::add : kernels::Finish::store;
      single_gate_ =
          ProductKernel::plan(setup, {{&gate_, &up_}, norm_kind(block_.norm), kernels::Finish::gate, top_k_}, 0);
      single_down_ = ProductKernel::plan(setup, {{&down_}, kernels::NormKind::none, finish, top_k_}, 0);
    }
    for (const int size : {8, 32, 64}) {
      if (!ExpertProduct::fits(setup.target, {gate_.format, up_.format}, size) ||
          !ExpertProduct::fits(setup.target, {down_.format}, size))
        break;
      add_grouping(setup, size);
      if (serves(size, most_picks)) break;
    }
    if (groupings_.empty()) add_grouping(setup, 0);
  }

  size_t most_groups(size_t picks, int size) const {
    return size == 0 ? picks : std::min(picks, experts_ + picks / size);
  }

  void lay_out_workspace(Setup& setup, size_t rows) {
    const size_t picks = rows * top_k_;
    const Grouping& smallest = groupings_[0];
    Arena workspace;
    ids_ = workspace.take(picks * sizeof(int));
    weights_ = workspace.take(picks * sizeof(float));
    order_ = workspace.take(picks * sizeof(int));
    groups_ = workspace.take(most_groups(picks, smallest.size) * sizeof(kernels::ExpertGroup));
    staging_ = workspace.take(std::max(smallest.gate.staging_bytes(rows), smallest.down.staging_bytes(picks)));
    // The hidden rows are narrowed before down writes, but the plain kernel reads them as they are.
    const size_t hidden_bytes = picks * padded_width(down_) * sizeof(float);
    const size_t output_bytes = picks * down_.rows * sizeof(float);
    hidden_ = workspace.take(smallest.size == 0 ? hidden_bytes : std::max(hidden_bytes, output_bytes));
    outputs_ = smallest.size == 0 ? workspace.take(output_bytes) : hidden_;
    setup.needs.workspace(workspace.bytes());
  }

  kernels::Gating gating() const {
    return {to_kernel(block_.op.function), block_.op.limit, block_.op.gate_scale, block_.op.up_offset};
  }

  void enqueue_single(const Frame& frame, const kernels::Choices& choices) const {
    const Address hidden = frame.workspace + hidden_;
    single_gate_->launch(
        frame, {.parts = {{gate_, frame.address(block_.gate.bias), hidden}, {up_, frame.address(block_.up.bias)}},
                .input = frame.rows(block_.input, block_.norm),
                .other_stride = padded_width(down_),
                .gating = gating(),
                .choices = choices,
                .tokens = 1});
    single_down_->launch(frame, {.parts = {{down_, frame.address(block_.down.bias), frame.address(block_.output)}},
                                 .input = {hidden, {}, top_k_ * padded_width(down_)},
                                 .other = frame.address(block_.residual),
                                 .choices = choices,
                                 .tokens = 1});
  }

  void enqueue_groups(const Frame& frame, const kernels::Choices& choices, size_t rows) const {
    const size_t picks = rows * top_k_;
    const Grouping& grouping = *std::find_if(groupings_.begin(), groupings_.end() - 1,
                                             [&](const Grouping& each) { return serves(each.size, picks); });
    const size_t groups = most_groups(picks, grouping.size);
    const Address hidden = frame.workspace + hidden_;
    const Address outputs = frame.workspace + outputs_;
    kernels::ExpertProductParameters p{
        .parts = {{gate_, frame.address(block_.gate.bias), hidden}, {up_, frame.address(block_.up.bias)}},
        .gating = gating(),
        .choices = choices,
        .order = frame.workspace + order_,
        .groups = frame.workspace + groups_,
        .picks_each = top_k_};
    if (grouping.size > 0) {
      frame.launch(
          group_,
          {1, 1, kernels::round_up(static_cast<int>(std::min<size_t>(picks, 1024)), kernels::warp_size), 4 * experts_},
          kernels::GroupParameters{choices, p.order, p.groups, static_cast<int>(picks), grouping.size,
                                   static_cast<int>(groups)});
    }
    grouping.gate.enqueue(frame, frame.rows(block_.input, block_.norm), rows, frame.workspace + staging_, groups, p);
    p.parts[0] = p.parts[1] = {down_, 0, outputs};
    p.picks_each = 1;
    grouping.down.enqueue(frame, {hidden, {}, gate_.rows}, picks, frame.workspace + staging_, groups, p);
    frame.launch(mix_, octet_grid(rows, down_.rows),
                 kernels::MixParameters{choices, outputs, frame.address(block_.down.bias),
                                        frame.address(block_.residual), frame.address(block_.output), down_.rows});
  }

  kit::ExpertBlock block_;
  const kernels::Matrix& gate_;
  const kernels::Matrix& up_;
  const kernels::Matrix& down_;
  int experts_;
  int top_k_;
  const Kernel* group_;
  const Kernel* mix_;
  std::optional<Router> router_;
  std::optional<ProductKernel> single_gate_;
  std::optional<ProductKernel> single_down_;
  std::vector<Grouping> groupings_;                                                                 // by ascending size
  size_t ids_ = 0, weights_ = 0, order_ = 0, groups_ = 0, staging_ = 0, hidden_ = 0, outputs_ = 0;  // in the workspace
};

}  // namespace

void add_operations(Setup& setup, const kit::ExpertBlock& block, Operations& operations) {
  operations.push_back(std::make_unique<Experts>(setup, block));
}

}  // namespace engine::cuda
