#include "plugins/cuda/execution/executor.hpp"

#include <algorithm>
#include <array>

#include "plugins/cuda/execution/profile.hpp"

namespace engine::cuda {
namespace {

// The host's side of a step in flight.
struct Slot {
  HostMemory step;
  HostMemory outputs;
  HostMemory samples;
  Address samples_on_device = 0;
  Event done;
  size_t sample_count = 0;
};

// All that the launches of a decode step depend on. Lengths and pages are data.
struct GraphKey {
  uint32_t program;
  uint32_t tokens;
  uint32_t sampled_output;
  uint32_t fed_input;
  size_t slot;

  auto operator<=>(const GraphKey&) const = default;
};

struct KeptGraph {
  Graph graph;
  size_t last_step = 0;
};

// A server sees every batch size, and each graph takes device memory that no plan counts on.
constexpr size_t most_graphs_a_program = 128;

size_t output_bytes(const Frame& frame, uint32_t sampled_output, size_t index) {
  return index == sampled_output ? 0 : frame.program.values[frame.program.outputs[index]].bytes(frame.counts);
}

size_t output_bytes(const Frame& frame, uint32_t sampled_output) {
  size_t total = 0;
  for (size_t i = 0; i < frame.program.outputs.size(); ++i) total += output_bytes(frame, sampled_output, i);
  return total;
}

class Executor final : public kit::Executor {
 public:
  Executor(Gpu& gpu, std::unique_ptr<Blueprint> blueprint)
      : gpu_(gpu),
        driver_(gpu.driver()),
        blueprint_(std::move(blueprint)),
        stream_(make_stream(driver_)),
        scratch_(allocate(driver_, blueprint_->offsets.end, "scratch space")) {
    check(driver_.fill(scratch_.get(), 0, blueprint_->offsets.end, stream_.get()), "clearing memory");
    for (Slot& slot : slots_) {
      slot.done = make_event(driver_);
      slot.samples.at_least(driver_, (blueprint_->limits.counts.wanted + 1) * sizeof(kernels::Sample));
      slot.samples_on_device = slot.samples.device_address(driver_);
    }
  }

  ~Executor() override {
    try {
      gpu_.make_current();
      driver_.wait_for_stream(stream_.get());
    } catch (const kit::Error&) {  // NOLINT(bugprone-empty-catch): with the context gone, nothing is running
    }
  }

  void reserve_state(const kit::StateSize& size) override {
    gpu_.make_current();
    graphs_.clear();
    blueprint_->caches.reserve(driver_, size);
  }

  bool can_sample(const kit::SamplingRow& row) const override {
    return blueprint_->sampler && row.logprobs == 0 && row.mask.empty() && row.adjustments.size() <= most_adjustments;
  }

  void submit(const kit::Step& step) override {
    gpu_.make_current();
    const size_t slot_index = submitted_ % slots_.size();
    Slot& slot = slots_[slot_index];
    const kit::Program& program = blueprint_->model.programs[step.program];
    const Blueprint::Program& planned = blueprint_->programs[step.program];
    const Blueprint::Offsets& offsets = blueprint_->offsets;
    const kit::Counts counts = step.counts();
    const StepLayout layout(program, counts);
    const bool own_kernels = !planned.calls_library(counts);
    Launcher launch(driver_, stream_.get());
    if (own_kernels) launch.overlap(gpu_.target(), counts.tokens);
    const Address base = scratch_.get();
    Frame frame{.gpu = gpu_,
                .launch = launch,
                .program = program,
                .scratch = planned.scratch,
                .weights = blueprint_->weights,
                .caches = blueprint_->caches,
                .layout = layout,
                .counts = counts,
                .step = base + offsets.step,
                .values = base + offsets.values,
                .workspace = base + offsets.workspace,
                .counters = base + offsets.counters,
                .samples = base + offsets.samples};

    const GraphKey key{step.program, counts.tokens, step.sampling ? step.sampling->output : kit::none,
                       step.sampling ? step.sampling->fed_input : kit::none, slot_index};

    // What may run out of memory comes before anything is queued.
    slot.outputs.at_least(driver_, output_bytes(frame, key.sampled_output));
    const size_t bytes = write_step(driver_, step, layout, slot.step);
    if (bytes > 0) check(driver_.copy_to_device(frame.step, slot.step.data(), bytes, stream_.get()), "starting a step");
    for (const kit::Copy& copy : step.copies) blueprint_->caches.copy(driver_, copy, stream_.get());

    if (profile_) profile_->count(step);
    const auto enqueue = [&] { enqueue_kernels(frame, key, slot); };
    if (own_kernels && frame.decodes() && counts.wanted == counts.tokens) {
      check(driver_.launch_graph(graph_for(key, enqueue), stream_.get()), "launching a step");
    } else {
      enqueue();
    }

    download(frame, key.sampled_output, slot);
    slot.sample_count = step.sampling ? counts.wanted : 0;
    check(driver_.record_event(slot.done.get(), stream_.get()), "ending a step");
    ++submitted_;
  }

  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override {
    gpu_.make_current();
    const Slot& slot = slots_[collected_++ % slots_.size()];
    check(driver_.wait_for_event(slot.done.get()), "running a step");
    const std::byte* source = slot.outputs.data();
    for (const kit::Span<std::byte>& output : outputs) {
      std::copy_n(source, output.size(), output.data());
      source += output.size();
    }
    std::vector<kit::Sample> samples;
    for (const auto& sample : kit::Span(reinterpret_cast<kernels::Sample*>(slot.samples.data()), slot.sample_count)) {
      samples.push_back({sample.token, sample.non_finite != 0});
    }
    return samples;
  }

  bool start_timing() override {
    gpu_.make_current();
    graphs_.clear();
    profile_.emplace(driver_, stream_.get(), *blueprint_);
    return true;
  }

  std::vector<kit::Timing> stop_timing() override {
    if (!profile_) return {};
    gpu_.make_current();
    std::vector<kit::Timing> timings = profile_->finish(driver_, stream_.get());
    graphs_.clear();
    profile_.reset();
    return timings;
  }

 private:
  void enqueue_kernels(const Frame& frame, const GraphKey& key, const Slot& slot) const {
    const std::vector<Operations>& tasks = blueprint_->programs[key.program].operations;
    if (key.fed_input != kit::none) blueprint_->sampler->feed(frame, frame.program.inputs[key.fed_input]);
    if (profile_) profile_->stamp_start(frame);
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const auto& operation : tasks[task]) operation->enqueue(frame);
      if (profile_) profile_->stamp_end(frame, key.program, task);
    }
    if (key.sampled_output == kit::none) return;
    blueprint_->sampler->sample(frame, frame.program.outputs[key.sampled_output], slot.samples_on_device);
    if (profile_) profile_->stamp_end(frame, key.program, tasks.size());
  }

  // The driver frees a graph that is still running only when it has ended.
  GraphExecHandle graph_for(const GraphKey& key, const std::function<void()>& enqueue) {
    if (!graphs_.contains(key) && graphs_.size() >= most_graphs_a_program * blueprint_->programs.size()) {
      graphs_.erase(std::min_element(graphs_.begin(), graphs_.end(), [](const auto& a, const auto& b) {
        return a.second.last_step < b.second.last_step;
      }));
    }
    KeptGraph& kept = graphs_[key];
    if (kept.graph.get() == nullptr) kept.graph = capture(driver_, stream_.get(), enqueue);
    kept.last_step = submitted_;
    return kept.graph.get();
  }

  void download(const Frame& frame, uint32_t sampled_output, Slot& slot) {
    std::byte* target = slot.outputs.data();
    for (size_t i = 0; i < frame.program.outputs.size(); ++i) {
      const size_t bytes = output_bytes(frame, sampled_output, i);
      if (bytes == 0) continue;
      check(driver_.copy_to_host(target, frame.address(frame.program.outputs[i]), bytes, stream_.get()),
            "reading an output");
      target += bytes;
    }
  }

  Gpu& gpu_;
  const Driver& driver_;
  std::unique_ptr<Blueprint> blueprint_;
  Stream stream_;
  DeviceMemory scratch_;
  std::array<Slot, 2> slots_;
  std::map<GraphKey, KeptGraph> graphs_;
  std::optional<Profile> profile_;
  size_t submitted_ = 0;
  size_t collected_ = 0;
};

}  // namespace

std::unique_ptr<kit::Executor> load_executor(Gpu& gpu, const kit::Host& host, Modules& modules,
                                             std::unique_ptr<Blueprint> blueprint, kit::Weights& weights) {
  gpu.make_current();
  blueprint->kernels.load(gpu, host, modules);
  blueprint->weights.upload(gpu, host, weights);
  return std::make_unique<Executor>(gpu, std::move(blueprint));
}

}  // namespace engine::cuda
