// Running a graph of one's own on a device.
#include <engine/kit/encodings.hpp>

#include "core/backends/placement.hpp"
#include "core/backends/survey.hpp"
#include "core/base/error.hpp"
#include "core/library/choice.hpp"
#include "core/library/graph.hpp"

namespace engine::library {
namespace {

class HeldConstants : public kit::Weights {
 public:
  explicit HeldConstants(const EngineGraph& graph) : constants_(graph.model.constants), data_(graph.constants) {}

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override {
    const kit::Constant& constant = constants_.at(rows.constant);
    kit::require(rows.first <= constant.rows() && rows.count <= constant.rows() - rows.first, "there are no such rows");
    if (!as_f32) return stored(rows);
    const kit::Encoding& encoding = *kit::find_encoding(constant.encoding);
    const size_t count = rows.count * constant.width();
    auto* decoded = new float[count];
    encoding.decode(stored(rows), count / encoding.block_size, decoded);
    return reinterpret_cast<const std::byte*>(decoded);
  }

  void release(const kit::RowRange& rows, const std::byte* data) noexcept override {
    if (data != stored(rows)) delete[] reinterpret_cast<const float*>(data);
  }

 private:
  const std::byte* stored(const kit::RowRange& rows) const {
    const kit::Bytes& all = *data_[rows.constant];
    return all.data() + all.size() / constants_[rows.constant].rows() * rows.first;
  }

  std::vector<kit::Constant> constants_;
  std::vector<std::shared_ptr<const kit::Bytes>> data_;
};

void set_outputs(kit::Model& model, const std::vector<kit::ValueId>& outputs) {
  kit::Program& program = model.programs.front();
  kit::require(!outputs.empty(), "a graph needs an output");
  for (const kit::ValueId output : outputs) {
    kit::require(std::ranges::count(program.inputs, output) == 0, "an input cannot be an output");
    kit::require(std::ranges::count(outputs, output) == 1, "an output is named twice");
  }
  program.outputs = outputs;
  kit::validate(model);
}

kit::Bytes read_input(const EngineBuffer& buffer) {
  if (buffer.bytes == 0) return {};
  const auto* first = &required(static_cast<const std::byte*>(buffer.data), "an input's data");
  return {first, first + buffer.bytes};
}

}  // namespace
}  // namespace engine::library

using namespace engine;
using namespace engine::library;

struct EngineRunner {
 public:
  /// The graph is locked.
  explicit EngineRunner(const EngineGraph& graph) : model_(graph.model), weights_(graph) {}

  void load(const std::vector<kit::ValueId>& outputs, const EngineArray* settings) {
    set_outputs(model_, outputs);
    backends::Survey survey = backends::survey_plugins(read_settings(settings));
    backends::say_what_is_skipped(survey);
    backends::DeviceSet devices(survey);
    backends::Placer placer(model_, devices);
    backends::Placement placement = placer.place({std::vector<uint32_t>(devices.gpus(), placer.layers().count)});
    placer.check_cpu_part(placement);

    devices_ = std::move(devices).release();
    std::vector<backends::OpenDevice*> sides(devices_.size());
    std::ranges::transform(devices_, sides.begin(), [](const auto& device) { return device.get(); });
    executor_ = load_placed(placement, sides, limits_, weights_);
    if (!model_.caches.empty()) state_.slots = limits_.counts.sequences;
    executor_->reserve_state(state_);
  }

  const std::string& device() const { return devices_.back()->id(); }

  void run(const EngineRun& given) {
    const kit::Step step = read_step(given);
    kit::validate(step, model_, limits_, state_);
    // A step whose buffers were refused only at `wait` would stay in flight.
    const kit::Program& program = model_.programs.front();
    kit::require_equal("the number of output buffers", given.outputs.count, program.outputs.size());
    std::vector<kit::Span<std::byte>> outputs;
    for (const EngineBuffer& buffer : read_all<EngineBuffer>(given.outputs)) {
      const kit::Value& output = program.values[program.outputs[outputs.size()]];
      kit::require_equal("an output's size in bytes", buffer.bytes, output.bytes(step.counts()));
      if (buffer.bytes > 0) required(static_cast<std::byte*>(buffer.data), "an output's data");
      outputs.emplace_back(static_cast<std::byte*>(buffer.data), buffer.bytes);
    }
    const std::scoped_lock lock(mutex_);
    executor_->submit(step);
    executor_->wait(outputs);
  }

 private:
  backends::Request read_settings(const EngineArray* settings) {
    constexpr uint32_t most_rows = 1 << 22;
    kit::Counts& counts = limits_.counts = {.tokens = 512, .sequences = 16};
    Flags flags;
    flags.add("--max-tokens", counts.tokens, {}).range(1, most_rows);
    flags.add("--max-sequences", counts.sequences, {}).range(1, most_rows);
    Choice choice;
    choice.read(settings, flags);
    if (choice.backend.devices.size() > 1)
      bad_input("a graph runs on one device, not on {}", join(choice.backend.devices));
    limits_.context = counts.wanted = counts.tokens;
    counts.sequences = std::min(counts.sequences, counts.tokens);
    return choice.request();
  }

  kit::Step read_step(const EngineRun& given) const {
    kit::Step step;
    for (const uint32_t tokens : kit::abi::read_list(given.sequences, given.sequence_count)) {
      const auto slot = model_.caches.empty() ? kit::none : static_cast<uint32_t>(step.sequences.size());
      step.sequences.push_back({.tokens = tokens, .destination_slot = slot});
    }
    if (step.sequences.size() > limits_.counts.sequences || step.counts().tokens > limits_.counts.tokens) {
      throw kit::Error(
          ENGINE_REASON_BAD_INPUT,
          format("the run has {} tokens in {} sequences, but the limits are {} and {}", step.counts().tokens,
                 step.sequences.size(), limits_.counts.tokens, limits_.counts.sequences),
          "Compile the graph with a larger max_tokens or max_sequences.");
    }
    step.wanted = kit::abi::read_list(given.wanted, given.wanted_count);
    for (const EngineBuffer& buffer : read_all<EngineBuffer>(given.inputs)) step.inputs.push_back(read_input(buffer));
    return step;
  }

  kit::Model model_;
  HeldConstants weights_;
  kit::Limits limits_;
  kit::StateSize state_;
  std::vector<std::unique_ptr<backends::OpenDevice>> devices_;  // the chosen one is last
  std::unique_ptr<kit::Executor> executor_;
  std::mutex mutex_;
};

EngineStatus engine_graph_compile(const EngineGraph* graph, const uint32_t* outputs, uint32_t output_count,
                                  const EngineArray* settings, EngineRunner** runner, EngineError* error) {
  return produce(runner, error, [&] {
    std::unique_lock lock(required(graph, "the graph").mutex);
    auto made = std::make_unique<EngineRunner>(*graph);
    lock.unlock();
    made->load(kit::abi::read_list(outputs, output_count), settings);
    return made.release();
  });
}

void engine_runner_free(EngineRunner* runner) { dispose(runner); }

const char* engine_runner_device(const EngineRunner* runner) {
  return runner != nullptr ? runner->device().c_str() : nullptr;
}

EngineStatus engine_run(EngineRunner* runner, const EngineRun* run, EngineError* error) {
  return guard(error, [&] { required(runner, "the runner").run(read(run, "the run")); });
}
