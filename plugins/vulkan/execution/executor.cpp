#include "plugins/vulkan/execution/executor.hpp"

#include <algorithm>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

// A server's batches come in many sizes, and a model that is split with the CPU has many programs.
constexpr size_t most_kept_recordings = 256;

// The host's side of a step in flight.
struct Slot {
  Buffer step;
  Buffer outputs;  // the samples, and then the outputs back to back
  std::map<StepShape, Recording> kept;
  std::optional<Recording> passing;
  Recording* running = nullptr;
  StepShape shape;
};

uint64_t sample_bytes(const StepShape& shape) {
  return shape.sampled_output == kit::none ? 0 : shape.wanted * sizeof(DeviceSample);
}

// A page of the host is a run of the shaders' own pages.
kit::Step with_own_pages(kit::Step step, uint32_t run) {
  for (kit::Sequence& sequence : step.sequences) {
    for (std::vector<uint32_t>& table : sequence.page_tables) {
      std::vector<uint32_t> own(divide_up(sequence.past + sequence.tokens, page_tokens));
      for (size_t i = 0; i < own.size(); ++i) own[i] = table[i / run] * run + i % run;
      table = std::move(own);
    }
  }
  return step;
}

class Executor final : public kit::Executor {
 public:
  Executor(Gpu& gpu, std::unique_ptr<Blueprint> blueprint)
      : gpu_(gpu), device_(*gpu.device), blueprint_(std::move(blueprint)) {
    blueprint_->scratch.allocate(device_, "scratch space");
    Commands commands(device_);
    commands.restart();
    const Heap::Extent& workspace = blueprint_->workspace;
    device_.calls().vkCmdFillBuffer(commands.current(), blueprint_->scratch.buffer(workspace).handle(),
                                    workspace.offset, counter_bytes, 0);
    commands.barrier(VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    commands.finish();
    commands.submit();
    commands.wait("clearing memory");
  }

  ~Executor() override { device_.drain(); }

  bool start_timing() override {
    timings_.clear();
    set_timed(device_.card().has_timestamps);
    return timed_;
  }

  std::vector<kit::Timing> stop_timing() override {
    set_timed(false);
    std::vector<kit::Timing> all;
    all.reserve(timings_.size());
    for (const auto& [name, timing] : timings_) all.push_back(timing);
    return all;
  }

  void reserve_state(const kit::StateSize& size) override {
    for (Slot& slot : slots_) slot.kept.clear();
    kit::StateSize own = size;
    for (uint32_t& pages : own.pages) pages *= page_run();
    blueprint_->caches.reserve(device_, own);
  }

  bool can_sample(const kit::SamplingRow& row) const override {
    return row.logprobs == 0 && row.mask.empty() && row.adjustments.size() <= most_adjustments;
  }

  void submit(const kit::Step& step) override {
    Slot& slot = slots_[submitted_ % slots_.size()];
    const StepShape shape = slot.shape = shape_of(step);
    const StepLayout layout(blueprint_->model, shape);
    uint64_t output_bytes = sample_bytes(shape);
    for (size_t i = 0; i < program_of(shape).outputs.size(); ++i) output_bytes += bytes_of_output(shape, i);
    grow(slot, slot.step, layout.bytes);
    grow(slot, slot.outputs, output_bytes);
    layout.write(with_own_pages(step, page_run()), slot.step.data());

    if (shape.decodes() && step.copies.empty()) {
      if (slot.kept.size() == most_kept_recordings) slot.kept.clear();
      const auto [place, added] = slot.kept.try_emplace(shape, device_, gpu_.pipelines, timed_);
      try {
        if (added) record_step(place->second, slot, layout, {});
      } catch (...) {
        slot.kept.erase(place);
        throw;
      }
      slot.running = &place->second;
    } else {
      slot.running = slot.passing ? &*slot.passing : &slot.passing.emplace(device_, gpu_.pipelines, timed_);
      record_step(*slot.running, slot, layout, step.copies);
    }
    slot.running->submit();
    ++submitted_;
  }

  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override {
    const Slot& slot = slots_[collected_++ % slots_.size()];
    slot.running->wait(timings_);
    std::vector<kit::Sample> samples;
    const auto* first = reinterpret_cast<const DeviceSample*>(slot.outputs.data());
    for (const DeviceSample& sample : std::span(first, sample_bytes(slot.shape) / sizeof(DeviceSample))) {
      samples.push_back({sample.token, sample.non_finite != 0});
    }
    const std::byte* source = slot.outputs.data() + sample_bytes(slot.shape);
    for (const kit::Span<std::byte>& output : outputs) {
      std::copy_n(source, output.size(), output.data());
      source += output.size();
    }
    return samples;
  }

 private:
  uint32_t page_run() const { return blueprint_->limits.page_size / page_tokens; }
  const kit::Program& program_of(const StepShape& shape) const { return blueprint_->model.programs[shape.program]; }

  uint64_t bytes_of_output(const StepShape& shape, size_t index) const {
    const kit::Program& program = program_of(shape);
    return index == shape.sampled_output ? 0 : program.values[program.outputs[index]].bytes(shape.counts());
  }

  // Recordings hold the buffer's address.
  void grow(Slot& slot, Buffer& buffer, uint64_t bytes) const {
    if (buffer.data() != nullptr && buffer.bytes() >= bytes) return;
    slot.kept.clear();
    const uint64_t roomy = std::min(bytes + bytes / 4 + 65536, device_.target().largest_buffer);
    buffer = Buffer(device_, std::max(bytes, roomy), Place::host, "a step's inputs and outputs");
  }

  void record_step(Recording& recording, const Slot& slot, const StepLayout& layout,
                   const std::vector<kit::Copy>& copies) {
    const StepShape& shape = slot.shape;
    const kit::Program& program = program_of(shape);
    const Frame frame(Setup{program, device_.target(), shape}, *blueprint_, layout, recording);
    recording.restart();
    record_upload(frame, slot.step.address());
    for (const kit::Copy& copy : copies) {
      for (const CacheStore::Cache& cache : blueprint_->caches.caches()) {
        if (cache.pool != copy.pool || copy.source == copy.destination) continue;
        const uint64_t bytes = cache.unit_bytes * (copy.pool == kit::none ? 1 : page_run());
        record_copy(frame, cache.address + copy.source * bytes, cache.address + copy.destination * bytes, bytes);
      }
    }
    for (const kit::Task& task : blueprint_->programs[shape.program].tasks) {
      if (timed_) mark(frame, task);
      record(frame, task);
    }
    if (timed_) recording.mark({"sampling and download"});

    Address target = slot.outputs.address() + sample_bytes(shape);
    for (size_t i = 0; i < program.outputs.size(); target += bytes_of_output(shape, i++)) {
      record_copy(frame, frame.address(program.outputs[i]), target, bytes_of_output(shape, i));
    }
    if (shape.sampled_output != kit::none) record_sampling(frame, slot.outputs.address());
    recording.finish();
    gpu_.pipelines.save();
  }

  static void mark(const Frame& frame, const kit::Task& task) {
    const kit::Model& model = frame.blueprint.model;
    const uint32_t rows = frame.rows(task.writes.front());
    if (rows == 0) return;
    frame.recording.mark(
        {kit::describe(model, frame.program, task), 1, 0, kit::weight_bytes(model, frame.program, task, rows)});
  }

  void set_timed(bool timed) {
    timed_ = timed;
    for (Slot& slot : slots_) {
      slot.kept.clear();
      slot.passing.reset();
    }
  }

  Gpu& gpu_;
  const Device& device_;
  std::unique_ptr<Blueprint> blueprint_;
  std::array<Slot, 2> slots_;
  size_t submitted_ = 0;
  size_t collected_ = 0;
  bool timed_ = false;
  Timings timings_;
};

}  // namespace

std::unique_ptr<kit::Executor> load_executor(Gpu& gpu, std::unique_ptr<Blueprint> blueprint, kit::Weights& weights) {
  blueprint->weights.upload(*gpu.device, gpu.host, weights);
  return std::make_unique<Executor>(gpu, std::move(blueprint));
}

}  // namespace engine::vulkan
