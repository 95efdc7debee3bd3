#include "context.hpp"

#include <deque>
#include <engine/kit/attributes.hpp>
#include <engine/kit/views.hpp>

#include "reading.hpp"
#include "structs.hpp"

namespace engine::kit::abi {
namespace {

constexpr size_t most_in_flight = 2;
constexpr uint32_t most_rows = 1U << 24U;  // with the bound on a tensor's elements, keeps its bytes within 64 bits

class HostWeights final : public Weights {
 public:
  explicit HostWeights(const EngineWeights& weights) : weights_(weights) {
    require(weights.acquire != nullptr && weights.release != nullptr, "the weights lack a call");
  }

  const std::byte* acquire(const RowRange& rows, bool as_f32) override {
    const void* data = nullptr;
    call(weights_.acquire, weights_.self, rows.constant, rows.first, rows.count, as_f32 ? 1 : 0, &data);
    return static_cast<const std::byte*>(data);
  }

  void release(const RowRange& rows, const std::byte* data) noexcept override {
    weights_.release(weights_.self, rows.constant, rows.first, rows.count, data);
  }

 private:
  EngineWeights weights_;
};

// What `wait` must be given for a step.
struct InFlight {
  std::vector<size_t> output_bytes;
  bool sampled = false;
  size_t samples = 0;
};

InFlight expect(const Step& step, const Program& program) {
  InFlight expected = {{}, step.sampling.has_value(), step.sampling ? step.wanted.size() : 0};
  for (const ValueId id : program.outputs) expected.output_bytes.push_back(program.values[id].bytes(step.counts()));
  if (step.sampling) expected.output_bytes[step.sampling->output] = 0;
  return expected;
}

void check_fed_rows(const Bytes& ids, size_t earlier_samples) {
  for (size_t offset = 0; offset < ids.size(); offset += sizeof(int32_t)) {
    int32_t id = 0;
    std::memcpy(&id, &ids[offset], sizeof id);
    if (id < 0) require_below("a fed row of the step before", -1 - id, earlier_samples);
  }
}

Support require_support(Backend& backend, const Model& model, const Program& program, const Node& node) {
  if (const auto* unknown = std::get_if<op::Unknown>(&node.op)) throw Error(ENGINE_REASON_UNSUPPORTED, unknown->why);
  const Verdict verdict = backend.supports(model, program, node);
  if (verdict.support != Support::no) return verdict.support;
  throw Error(ENGINE_REASON_UNSUPPORTED,
              verdict.why_not.empty() ? "cannot run " + describe(model, program, node) : verdict.why_not);
}

EngineSample view_of(const Sample& sample) {
  EngineSample view = {sizeof(EngineSample), sample.token, sample.non_finite ? 1U : 0U, sample.logprob};
  view.top_count = static_cast<uint32_t>(std::min<size_t>(sample.top.size(), ENGINE_MAX_TOP_LOGPROBS));
  for (uint32_t i = 0; i < view.top_count; ++i) {
    view.top_tokens[i] = sample.top[i].token;
    view.top_logprobs[i] = sample.top[i].logprob;
  }
  return view;
}

}  // namespace

struct Context::Loaded {
  Model model;
  Limits limits;
  HostWeights weights;
  std::unique_ptr<Executor> executor = {};
  StateSize state = {};
  bool reserved = false;
  std::deque<InFlight> in_flight = {};
  size_t last_samples = 0;
  bool timing = false;
  std::vector<Timing> timings = {};  // what the last `stop_timing` handed out
  std::vector<EngineTiming> timing_views = {};
};

Context::Context(const Plugin& plugin, const EngineHost& host, const Options& options, uint32_t device)
    : host_(host), backend_(plugin.open(Host(host_), options, device)) {
  if (!backend_) throw Error(ENGINE_REASON_INTERNAL, "the plugin opened no backend");
}

Context::~Context() = default;

Context::Loaded& Context::loaded() {
  require(loaded_ != nullptr, "no model is loaded");
  return *loaded_;
}

Model Context::read_runnable(const EngineModel* given, const Limits& limits) {
  Model model = read_model(given);
  const Counts& counts = limits.counts;
  require_below("a limit on a step's rows", std::max({counts.tokens, counts.wanted, counts.sequences}), most_rows);
  require(model.pool_count == 0 || (limits.page_size != 0 && (limits.page_size & (limits.page_size - 1)) == 0),
          "the page size must be a power of two");
  for (const Program& program : model.programs) {
    for (const Node& node : program.nodes) require_support(*backend_, model, program, node);
  }
  return model;
}

Support Context::supports(const EngineModel* given, uint32_t program, uint32_t node) {
  const Model model = read_single_node(given, program, node);
  return require_support(*backend_, model, model.programs[0], model.programs[0].nodes[0]);
}

void Context::plan(const EngineModel* given, const EngineLimits* given_limits, EnginePlan* out) {
  const Limits limits = read_limits(given_limits);
  const Model model = read_runnable(given, limits);
  uint64_t* page_bytes = read(out).page_bytes;
  Plan plan = backend_->plan(model, limits);
  plan.page_bytes.resize(model.pool_count);
  if (page_bytes != nullptr) std::copy(plan.page_bytes.begin(), plan.page_bytes.end(), page_bytes);
  write(out, {0, plan.weight_bytes, plan.scratch_bytes, plan.driver_bytes, plan.slot_bytes, page_bytes});
}

void Context::load(const EngineModel* given, const EngineLimits* given_limits, const EngineWeights* weights) {
  unload();
  const Limits limits = read_limits(given_limits);
  std::unique_ptr<Loaded> next(new Loaded{read_runnable(given, limits), limits, HostWeights(read(weights))});
  next->executor = backend_->load(next->model, next->limits, next->weights);
  loaded_ = std::move(next);
}

void Context::unload() { loaded_.reset(); }

void Context::reserve_state(const EngineStateSize* foreign) {
  Loaded& current = loaded();
  require(current.in_flight.empty(), "the state cannot be reserved while a step is in flight");
  const EngineStateSize given = read(foreign);
  const StateSize size = {read_list(given.pages, current.model.pool_count), given.slots};
  current.reserved = false;
  current.executor->reserve_state(size);
  current.state = size;
  current.reserved = true;
}

bool Context::can_sample(const EngineSamplingRow* row) {
  // The row names no output, so only the first word of its mask is known to exist.
  return loaded().executor->can_sample(read_sampling_row(read(row), 1));
}

void Context::submit(const EngineStep* given, const EngineSampling* sampling) {
  Loaded& current = loaded();
  require(current.in_flight.size() < most_in_flight, "two steps are in flight already");
  require(current.reserved || current.model.caches.empty(), "the state must be reserved before the first step");
  const Step step = read_step(given, sampling, current.model, current.limits);
  validate(step, current.model, current.limits, current.state);
  if (step.sampling) {
    for (const SamplingRow& row : step.sampling->rows) {
      require(current.executor->can_sample(row), "the plugin cannot sample such a row; ask for its logits");
    }
    if (step.sampling->fed_input != none) check_fed_rows(step.inputs[step.sampling->fed_input], current.last_samples);
  }
  InFlight expected = expect(step, current.model.programs[step.program]);
  current.executor->submit(step);
  current.last_samples = expected.samples;
  current.in_flight.push_back(std::move(expected));
}

void Context::wait(const EngineArray* outputs, const EngineArray* samples) {
  Loaded& current = loaded();
  require(!current.in_flight.empty(), "no step is in flight");
  const InFlight expected = current.in_flight.front();
  require(expected.sampled == (samples != nullptr), "a step must be waited for where it was submitted");
  require_equal("the number of output buffers", outputs != nullptr ? outputs->count : 0, expected.output_bytes.size());
  std::vector<Span<std::byte>> buffers;
  for (size_t i = 0; i < expected.output_bytes.size(); ++i) {
    const auto buffer = read<EngineBuffer>(*outputs, i);
    require_equal("an output's size in bytes", buffer.bytes, expected.output_bytes[i]);
    require(buffer.data != nullptr || buffer.bytes == 0, "an output has no data");
    buffers.emplace_back(static_cast<std::byte*>(buffer.data), buffer.bytes);
  }
  if (samples != nullptr) {
    require_equal("the number of samples", read_all<EngineSample>(*samples).size(), expected.samples);
  }

  current.in_flight.pop_front();
  const std::vector<Sample> results = current.executor->wait(buffers);
  if (results.size() != expected.samples)
    throw Error(ENGINE_REASON_INTERNAL, "the plugin gave too few or many samples");
  for (size_t i = 0; i < results.size(); ++i) {
    const EngineSample view = view_of(results[i]);
    write_known(const_cast<void*>(element_address(*samples, i)), samples->stride, &view, sizeof view);
  }
}

void Context::start_timing() {
  Loaded& current = loaded();
  require(current.in_flight.empty(), "timing cannot start while a step is in flight");
  if (!current.executor->start_timing()) throw Error(ENGINE_REASON_UNSUPPORTED, "the plugin does not time its tasks");
  current.timing = true;
}

void Context::stop_timing(EngineArray* timings) {
  Loaded& current = loaded();
  require(timings != nullptr, "there is no array to set to the timings");
  require(current.timing, "timing has not been started");
  require(current.in_flight.empty(), "timing cannot stop while a step is in flight");
  current.timing = false;
  current.timings = current.executor->stop_timing();
  current.timing_views.clear();
  for (const Timing& each : current.timings) {
    current.timing_views.push_back({sizeof(EngineTiming), each.name.c_str(), each.runs, each.seconds, each.bytes});
  }
  *timings = array_of(current.timing_views);
}

}  // namespace engine::kit::abi
