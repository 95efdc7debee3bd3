#include "core/backends/split_executor.hpp"

#include <algorithm>
#include <deque>

namespace engine::backends {
namespace {

class PartWeights : public kit::Weights {
 public:
  PartWeights(kit::Weights& whole, const Part& part) : whole_(whole), part_(part) {}

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override {
    return whole_.acquire(in_whole(rows), as_f32);
  }
  void release(const kit::RowRange& rows, const std::byte* data) noexcept override {
    whole_.release(in_whole(rows), data);
  }

 private:
  kit::RowRange in_whole(const kit::RowRange& rows) const {
    return {part_.constants.at(rows.constant), rows.first, rows.count};
  }

  kit::Weights& whole_;
  const Part& part_;
};

void require(bool condition, const char* message) {
  if (!condition) throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, message);
}

bool varies(const kit::Program& program) {
  return std::any_of(program.values.begin(), program.values.end(),
                     [](const kit::Value& value) { return value.axis != kit::Axis::fixed; });
}

// Each segment needs the results of the one before, so a step is done by the time that `submit` returns.
class SplitExecutor : public kit::Executor {
 public:
  SplitExecutor(kit::Model model, Partition partition, const std::array<kit::Backend*, 2>& backends,
                const kit::Limits& limits, kit::Weights& weights)
      : model_(std::move(model)), partition_(std::move(partition)), limits_(limits) {
    for (size_t index = 0; index < sides_.size(); ++index) {
      const Part& part = partition_.parts.at(index);
      if (part.model.programs.empty()) continue;
      Side& side = sides_.at(index);
      side.weights = std::make_unique<PartWeights>(weights, part);
      side.executor = backends.at(index)->load(part.model, limits, *side.weights);
    }
  }

  void reserve_state(const kit::StateSize& size) override {
    state_ = {};
    for (Side& side : sides_) {
      side.pending_copies.clear();
      if (side.executor) side.executor->reserve_state(size);
    }
    state_ = size;
  }

  void submit(const kit::Step& step) override {
    require(!step.sampling, "a model that is split between devices is sampled on the host");
    require(finished_.size() < 2, "two steps are already in flight");
    kit::validate(step, model_, limits_, state_);
    for (Side& side : sides_) {
      if (side.executor) side.pending_copies.insert(side.pending_copies.end(), step.copies.begin(), step.copies.end());
    }

    const kit::Program& program = model_.programs[step.program];
    std::vector<kit::Bytes> values(program.values.size());
    for (size_t index = 0; index < step.inputs.size(); ++index) values[program.inputs[index]] = step.inputs[index];
    for (const Segment& segment : partition_.segments[step.program]) run(segment, step, values);

    std::vector<kit::Bytes>& outputs = finished_.emplace_back();
    for (const kit::ValueId output : program.outputs) outputs.push_back(values[output]);
  }

  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override {
    require(!finished_.empty(), "no step is in flight");
    const std::vector<kit::Bytes>& results = finished_.front();
    require(std::equal(results.begin(), results.end(), outputs.begin(), outputs.end(),
                       [](const auto& result, const auto& output) { return result.size() == output.size(); }),
            "the buffers do not fit the step's outputs");
    for (size_t index = 0; index < results.size(); ++index) {
      std::copy(results[index].begin(), results[index].end(), outputs[index].begin());
    }
    finished_.pop_front();
    return {};
  }

 private:
  struct Side {
    std::unique_ptr<PartWeights> weights;
    std::unique_ptr<kit::Executor> executor;  // null if the side has no node
    std::vector<kit::Copy> pending_copies;    // they go with the side's next segment, and only with that one
  };

  void run(const Segment& segment, const kit::Step& whole, std::vector<kit::Bytes>& values) {
    Side& side = sides_.at(segment.side);
    kit::Step step;
    step.program = segment.program;
    step.copies = std::exchange(side.pending_copies, {});
    if (varies(partition_.parts.at(segment.side).model.programs[segment.program])) {
      step.sequences = whole.sequences;
      step.wanted = whole.wanted;
    }
    for (const kit::ValueId input : segment.inputs) step.inputs.push_back(values[input]);

    std::vector<kit::Span<std::byte>> outputs;
    for (const kit::ValueId output : segment.outputs) {
      values[output].resize(model_.programs[whole.program].values[output].bytes(whole.counts()));
      outputs.emplace_back(values[output]);
    }
    side.executor->submit(step);
    side.executor->wait(outputs);
    for (const kit::ValueId spent : segment.last_read) values[spent] = kit::Bytes();
  }

  kit::Model model_;
  Partition partition_;
  kit::Limits limits_;
  kit::StateSize state_;
  std::array<Side, 2> sides_;
  std::deque<std::vector<kit::Bytes>> finished_;
};

}  // namespace

std::unique_ptr<kit::Executor> load_split(const kit::Model& model, Partition partition,
                                          const std::array<kit::Backend*, 2>& backends, const kit::Limits& limits,
                                          kit::Weights& weights) {
  return std::make_unique<SplitExecutor>(model, std::move(partition), backends, limits, weights);
}

}  // namespace engine::backends
