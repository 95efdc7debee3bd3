#include "experts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "product.hpp"

namespace engine::cpu {
namespace {

void route_row(const kit::op::MoeRoute& op, std::span<const float> logits, int32_t* ids, float* weights) {
  const auto ranked = [](float logit) { return std::isnan(logit) ? -INFINITY : logit; };
  // An insertion sort of the best so far. Most experts fail its first comparison.
  for (size_t id = 0; id < logits.size(); ++id) {
    const float logit = ranked(logits[id]);
    size_t place = std::min<size_t>(id, op.top_k);
    for (; place > 0 && logit > weights[place - 1]; --place) {
      if (place == op.top_k) continue;
      weights[place] = weights[place - 1];
      ids[place] = ids[place - 1];
    }
    if (place == op.top_k) continue;
    weights[place] = logit;
    ids[place] = static_cast<int32_t>(id);
  }

  const float largest = weights[0];
  float total = 0;
  for (const float logit : op.normalise ? std::span<const float>(weights, op.top_k) : logits) {
    total += std::exp(ranked(logit) - largest);
  }
  for (size_t rank = 0; rank < op.top_k; ++rank) weights[rank] = std::exp(weights[rank] - largest) / total;
}

class ExpertsRun {
 public:
  ExpertsRun(const kit::ExpertBlock& block, const Frame& frame, const Workspace& workspace)
      : block_(block),
        frame_(frame),
        kernels_(frame.kernels),
        workspace_(workspace),
        tokens_(frame.rows(block.input)),
        choices_(tokens_ * block.top_k),
        gate_(product(block.gate)),
        up_(product(block.up)),
        down_(product(block.down)) {
    std::byte* free = workspace.shared;
    gate_.place(free);
    if (!up_.share_with(gate_)) up_.place(free);
    down_.place(free);
    results_ = reinterpret_cast<float*>(free);
  }

  void run() {
    const int32_t* ids = frame_.integers(block_.ids);
    weights_ = frame_.floats(block_.weights);
    if (block_.routing) {
      weights_ = results_ + choices_ * down_.rows();
      auto* own_ids = reinterpret_cast<int32_t*>(weights_ + choices_);
      route(*block_.routing, frame_, own_ids, weights_);
      ids = own_ids;
    }
    sort_choices({ids, choices_});

    ThreadPool& pool = frame_.pool;
    pool.run(tokens_, row_grain(gate_.width()), [this](size_t token, unsigned thread) { prepare(token, thread); });
    for_each_patch(gate_, [this](size_t expert, const Patch& patch, float* memory) { widen(expert, patch, memory); });
    for_each_patch(down_, [this](size_t expert, const Patch& patch, float* memory) { narrow(expert, patch, memory); });
    const size_t pieces = divide_up(down_.rows(), summed_rows);
    pool.run(tokens_ * pieces, row_grain(summed_rows * block_.top_k),
             [&](size_t job, unsigned /*thread*/) { sum(job / pieces, job % pieces * summed_rows); });
  }

 private:
  static constexpr size_t nowhere = ~size_t{0};
  static constexpr size_t summed_rows = 1024;

  /// Places in the sorted order that one expert multiplies together.
  struct Batch {
    size_t expert;
    Range places;
  };

  Product product(const kit::Product& described) const {
    return {frame_.matrix(described.weight), frame_.floats(described.bias), block_.exact, kernels_, choices_};
  }

  void sort_choices(std::span<const int32_t> ids) {
    const size_t experts = frame_.matrix(block_.gate.weight).experts();
    const auto names_one = [experts](int32_t id) { return id >= 0 && static_cast<size_t>(id) < experts; };
    std::vector<size_t> next(experts + 1);
    for (const int32_t id : ids) {
      if (names_one(id)) ++next[id + 1];
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (size_t expert = 0; expert < experts; ++expert) {
      const size_t end = next[expert + 1];
      if (end == next[expert]) continue;
      const size_t step = tokens_per_patch(end - next[expert]);
      for (size_t first = next[expert]; first < end; first += step) {
        batches_.push_back({expert, {first, std::min(first + step, end)}});
      }
    }
    places_.reserve(ids.size());
    for (const int32_t id : ids) places_.push_back(names_one(id) ? next[id]++ : nowhere);
  }

  std::span<const size_t> places_of(size_t token) const { return {&places_[token * block_.top_k], block_.top_k}; }

  void prepare(size_t token, unsigned thread) const {
    const float* x = frame_.normalised_row(block_.input, token, block_.norm, workspace_.floats_of(thread));
    size_t first = nowhere;
    for (const size_t place : places_of(token)) {
      if (place == nowhere) continue;
      for (const Product* product : {&gate_, &up_}) {
        first == nowhere ? product->prepare(place, {0, product->width()}, x) : product->copy_token(first, place);
      }
      first = place;
    }
  }

  void for_each_patch(const Product& product, const auto& compute) const {
    const size_t bands = product.bands();
    frame_.pool.run(batches_.size() * bands, [&](size_t job, unsigned thread) {
      const Batch& batch = batches_[job / bands];
      compute(batch.expert, Patch{product.band(job % bands), batch.places}, workspace_.floats_of(thread));
    });
  }

  /// Through gate and up, to the activations of down.
  void widen(size_t expert, const Patch& patch, float* memory) const {
    const kit::op::MoeFfn& op = block_.op;
    const size_t count = patch.token_count() * band_rows;
    float* gates = memory;
    float* ups = gates + count;
    gate_.multiply(expert, patch, gates, memory);
    up_.multiply(expert, patch, ups, memory);
    if (op.limit != 0 || op.up_offset != 0) {
      const float limit = op.limit != 0 ? op.limit : INFINITY;
      kernels_.clamp(gates, count, -INFINITY, limit, 0);
      kernels_.clamp(ups, count, -limit, limit, op.up_offset);
    }
    activate(kernels_, op.function, gates, count, gates, {op.gate_scale, 1 / op.gate_scale});
    kernels_.multiply(gates, ups, count, gates);
    for (size_t place = patch.tokens.begin; place < patch.tokens.end; ++place, gates += band_rows) {
      down_.prepare(place, patch.rows, gates);
    }
  }

  void narrow(size_t expert, const Patch& patch, float* memory) const {
    down_.multiply(expert, patch, memory, memory);
    for (size_t place = patch.tokens.begin; place < patch.tokens.end; ++place, memory += band_rows) {
      std::copy_n(memory, patch.row_count(), results_ + place * down_.rows() + patch.rows.begin);
    }
  }

  /// In the order of the token's choices, whichever threads computed them.
  void sum(size_t token, size_t first_row) const {
    const size_t rows = std::min(summed_rows, down_.rows() - first_row);
    const size_t at = token * down_.rows() + first_row;
    float* output = frame_.floats(block_.output) + at;
    std::fill_n(output, rows, 0.0F);
    const float* weight = weights_ + token * block_.top_k;
    for (const size_t place : places_of(token)) {
      if (place != nowhere) kernels_.add_scaled(results_ + place * down_.rows() + first_row, *weight, rows, output);
      ++weight;
    }
    if (block_.residual != kit::none) kernels_.add(frame_.floats(block_.residual) + at, output, rows, output);
  }

  const kit::ExpertBlock& block_;
  const Frame& frame_;
  const Kernels& kernels_;
  const Workspace& workspace_;
  size_t tokens_;
  size_t choices_;
  Product gate_, up_, down_;
  float* results_ = nullptr;  ///< [place][row of down]
  float* weights_ = nullptr;
  std::vector<size_t> places_;  ///< for each choice
  std::vector<Batch> batches_;
};

}  // namespace

void route(const kit::Routing& routing, const Frame& frame, int32_t* ids, float* weights) {
  const size_t experts = frame.width(routing.logits);
  const size_t top_k = routing.op.top_k;
  const float* scales = frame.floats(routing.scales);
  frame.pool.run(frame.rows(routing.logits), row_grain(8 * experts), [&](size_t row, unsigned /*thread*/) {
    route_row(routing.op, {frame.floats(routing.logits) + row * experts, experts}, ids + row * top_k,
              weights + row * top_k);
    for (size_t i = row * top_k; scales != nullptr && i < (row + 1) * top_k; ++i) weights[i] *= scales[ids[i]];
  });
}

WorkspaceSize experts_workspace(const kit::ExpertBlock& block, const Outline& outline) {
  const size_t choices = outline.rows(block.input) * block.top_k;
  const auto product = [&](const kit::Product& described) {
    return Product(outline.matrix(described.weight), nullptr, block.exact, outline.kernels, choices);
  };
  const Product gate = product(block.gate);
  Product up = product(block.up);
  const size_t activations = gate.activation_bytes() + (up.share_with(gate) ? 0 : up.activation_bytes()) +
                             product(block.down).activation_bytes();
  return {activations + choices * (outline.width(block.output) + 2) * sizeof(float),
          std::max(outline.width(block.input), product_thread_floats) * sizeof(float)};
}

void run_experts(const kit::ExpertBlock& block, const Frame& frame, const Workspace& workspace) {
  if (frame.rows(block.input) != 0) ExpertsRun(block, frame, workspace).run();
}

}  // namespace engine::cpu
