#include "core/backends/split_executor.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "core/backends/device_set.hpp"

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

// Each segment needs the results of the one before, so nothing is gained by starting a step before it is waited for.
class SplitExecutor : public kit::Executor {
 public:
  SplitExecutor(kit::Model model, Partition partition, const std::vector<kit::Backend*>& backends,
                const kit::Limits& limits, kit::Weights& weights)
      : model_(std::move(model)), partition_(std::move(partition)), limits_(limits), sides_(backends.size()) {
    for (size_t index = 0; index < sides_.size(); ++index) {
      const Part& part = partition_.parts.at(index);
      if (part.model.programs.empty()) continue;
      Side& side = sides_[index];
      side.has_pages = has_cache(part.model, kit::CacheKind::paged);
      side.has_slots = has_cache(part.model, kit::CacheKind::slot);
      side.weights = std::make_unique<PartWeights>(weights, part);
      side.executor = backends[index]->load(part.model, limits, *side.weights);
    }
  }

  void reserve_state(const kit::StateSize& size) override {
    state_ = {};
    for (Side& side : sides_) {
      if (!side.executor) continue;
      side.step.copies.clear();
      side.executor->reserve_state(
          {side.has_pages ? size.pages : std::vector<uint32_t>(), side.has_slots ? size.slots : 0});
    }
    state_ = size;
  }

  // The last segment samples, so it must be what makes a program's outputs.
  bool can_sample(const kit::SamplingRow& row) const override {
    for (size_t program = 0; program < model_.programs.size(); ++program) {
      const Segment& last = partition_.segments[program].back();
      if (last.outputs != model_.programs[program].outputs || !sides_[last.side].executor->can_sample(row))
        return false;
    }
    return true;
  }

  void submit(const kit::Step& step) override {
    require(queue_.size() < 2, "two steps are already in flight");
    kit::validate(step, model_, limits_, state_);
    queue_.push_back(step);
  }

  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override {
    require(!queue_.empty(), "no step is in flight");
    check_buffers(queue_.front(), outputs);
    kit::Step step = std::move(queue_.front());
    queue_.pop_front();
    const kit::Program& program = model_.programs[step.program];
    if (step.sampling) feed(step);
    for (Side& side : sides_) describe_to(side, step);
    values_.resize(program.values.size());
    for (size_t index = 0; index < step.inputs.size(); ++index)
      values_[program.inputs[index]] = std::move(step.inputs[index]);

    const std::vector<Segment>& segments = partition_.segments[step.program];
    const kit::Counts counts = step.counts();
    for (const Segment& segment : segments) {
      const bool fills_outputs = &segment == &segments.back() && segment.outputs == program.outputs;
      if (fills_outputs) return samples_ = run(segment, std::move(step.sampling), outputs);
      buffers_.clear();
      for (const kit::ValueId output : segment.outputs) {
        values_[output] = take_buffer(program.values[output].bytes(counts));
        buffers_.emplace_back(values_[output]);
      }
      run(segment, {}, buffers_);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      std::ranges::copy(values_[program.outputs[index]], outputs[index].begin());
    }
    return samples_ = {};
  }

  bool start_timing() override {
    for (Side& side : sides_) {
      side.timed = side.executor && side.executor->start_timing();
      if (side.timed || !side.executor) continue;
      stop_timing();
      return false;
    }
    return true;
  }

  std::vector<kit::Timing> stop_timing() override {
    std::vector<kit::Timing> timings;
    for (Side& side : sides_) {
      if (!std::exchange(side.timed, false)) continue;
      for (kit::Timing& timing : side.executor->stop_timing()) {
        if (&side == &sides_[DeviceSet::cpu_side]) timing.name += " (CPU)";
        timings.push_back(std::move(timing));
      }
    }
    return timings;
  }

 private:
  struct Side {
    std::unique_ptr<PartWeights> weights;
    std::unique_ptr<kit::Executor> executor;  // null if the side has no node
    bool has_pages = false;
    bool has_slots = false;
    kit::Step step;  // described once for all its segments, of which a step may have a hundred
    bool timed = false;
  };

  void check_buffers(const kit::Step& step, kit::Span<const kit::Span<std::byte>> outputs) const {
    const kit::Program& program = model_.programs[step.program];
    require(outputs.size() == program.outputs.size(), "there must be a buffer for each output");
    for (size_t index = 0; index < outputs.size(); ++index) {
      const bool sampled = step.sampling && step.sampling->output == index;
      require(outputs[index].size() == (sampled ? 0 : program.values[program.outputs[index]].bytes(step.counts())),
              "the buffers do not fit the step's outputs");
    }
  }

  // The step before has ended, so its tokens are known here.
  void feed(kit::Step& step) const {
    const uint32_t input = std::exchange(step.sampling->fed_input, kit::none);
    if (input == kit::none) return;
    kit::Bytes& ids = step.inputs[input];
    for (size_t offset = 0; offset < ids.size(); offset += sizeof(int32_t)) {
      int32_t id = 0;
      std::memcpy(&id, &ids[offset], sizeof id);
      if (id >= 0) continue;
      require(static_cast<size_t>(-1 - id) < samples_.size(), "a fed row was not sampled in the step before");
      std::memcpy(&ids[offset], &samples_[-1 - id].token, sizeof id);
    }
  }

  static void describe_to(Side& side, const kit::Step& whole) {
    side.step.wanted = whole.wanted;
    side.step.sequences.resize(whole.sequences.size());
    for (size_t index = 0; index < whole.sequences.size(); ++index) {
      const kit::Sequence& given = whole.sequences[index];
      kit::Sequence& own = side.step.sequences[index];
      own.tokens = given.tokens;
      own.past = given.past;
      if (side.has_pages) own.page_tables = given.page_tables;
      if (side.has_slots) own.source_slot = given.source_slot;
      if (side.has_slots) own.destination_slot = given.destination_slot;
    }
    for (const kit::Copy& copy : whole.copies) {
      if (copy.pool == kit::none ? side.has_slots : side.has_pages) side.step.copies.push_back(copy);
    }
  }

  // Memory fresh from the system would cost a fault for each of its pages, in every layer of every step.
  kit::Bytes take_buffer(size_t bytes) {
    kit::Bytes buffer;
    if (!spent_.empty()) {
      buffer = std::move(spent_.back());
      spent_.pop_back();
    }
    buffer.resize(bytes);
    return buffer;
  }

  std::vector<kit::Sample> run(const Segment& segment, std::optional<kit::Sampling> sampling,
                               kit::Span<const kit::Span<std::byte>> outputs) {
    Side& side = sides_[segment.side];
    kit::Step fixed;
    const bool takes_sequences = varies(partition_.parts[segment.side].model.programs[segment.program]);
    kit::Step& step = takes_sequences ? side.step : fixed;
    step.program = segment.program;
    step.sampling = std::move(sampling);
    step.inputs.resize(segment.inputs.size());
    const auto exchange_inputs = [&] {
      for (size_t index = 0; index < step.inputs.size(); ++index)
        step.inputs[index].swap(values_[segment.inputs[index]]);
    };
    exchange_inputs();
    side.executor->submit(step);
    exchange_inputs();
    step.copies.clear();
    for (const kit::ValueId value : segment.last_read) {
      kit::Bytes buffer = std::move(values_[value]);
      if (spent_.size() < most_spent_buffers) spent_.push_back(std::move(buffer));
    }
    return side.executor->wait(outputs);
  }

  static constexpr size_t most_spent_buffers = 8;

  kit::Model model_;
  Partition partition_;
  kit::Limits limits_;
  kit::StateSize state_;
  std::vector<Side> sides_;
  std::deque<kit::Step> queue_;
  std::vector<kit::Sample> samples_;
  std::vector<kit::Bytes> values_;
  std::vector<kit::Bytes> spent_;
  std::vector<kit::Span<std::byte>> buffers_;
};

}  // namespace

std::unique_ptr<kit::Executor> load_split(const kit::Model& model, Partition partition,
                                          const std::vector<kit::Backend*>& backends, const kit::Limits& limits,
                                          kit::Weights& weights) {
  return std::make_unique<SplitExecutor>(model, std::move(partition), backends, limits, weights);
}

}  // namespace engine::backends
