#include <engine/plugin_timing.h>

#include <deque>
#include <engine/kit/attributes.hpp>
#include <engine/kit/client.hpp>
#include <engine/kit/views.hpp>
#include <exception>
#include <functional>

#include "../shapes.hpp"
#include "structs.hpp"

namespace engine::kit {
namespace {

std::vector<EngineProperty> view_of(const Options& options) {
  std::vector<EngineProperty> properties;
  for (const auto& [name, value] : options) properties.push_back({sizeof(EngineProperty), name.c_str(), value.c_str()});
  return properties;
}

// Takes a plugin's report. An exception must not unwind through the plugin, so it waits here.
struct Collector {
  Findings& findings;
  std::exception_ptr failure = nullptr;

  void add(const EngineLibrary& library) {
    findings.libraries.push_back(
        {abi::read_text(library.name), abi::read_text(library.path), abi::read_text(library.version)});
  }

  void add(const EngineError& warning) { findings.warnings.push_back(abi::to_problem(warning)); }

  void add(const EngineDevice& given) {
    Device& device = findings.devices.emplace_back();
    device.kind = DeviceKind{given.kind};
    device.name = abi::read_text(given.name);
    device.pci_address = abi::read_text(given.pci_address);
    std::copy(std::begin(given.uuid), std::end(given.uuid), device.uuid.begin());
    device.total_bytes = given.total_bytes;
    device.free_bytes = given.free_bytes;
    device.priority = given.priority;
    device.hidden = (given.flags & ENGINE_DEVICE_FLAG_HIDDEN) != 0;
    device.page_sizes = given.page_sizes;
    device.step_tokens = given.step_tokens;
    for (const EngineProperty& property : abi::read_all<EngineProperty>(given.capabilities)) {
      device.capabilities.push_back({abi::read_text(property.name), abi::read_text(property.value)});
    }
    if (given.problem != nullptr) device.problem = abi::to_problem(abi::read(given.problem));
  }

  template <typename Finding>
  static void take(void* self, const Finding* finding) {
    auto& collector = *static_cast<Collector*>(self);
    try {
      collector.add(abi::read(finding));
    } catch (...) {
      collector.failure = std::current_exception();
    }
  }
};

EngineStatus acquire(void* self, uint32_t constant, uint64_t first, uint64_t count, int32_t as_f32, const void** data,
                     EngineError* error) {
  return abi::guard(error,
                    [&] { *data = static_cast<Weights*>(self)->acquire({constant, first, count}, as_f32 != 0); });
}

void release(void* self, uint32_t constant, uint64_t first, uint64_t count, const void* data) {
  static_cast<Weights*>(self)->release({constant, first, count}, static_cast<const std::byte*>(data));
}

Sample to_sample(const EngineSample& given) {
  Sample sample = {given.token, given.non_finite != 0, given.logprob};
  for (uint32_t i = 0; i < given.top_count && i < ENGINE_MAX_TOP_LOGPROBS; ++i) {
    sample.top.push_back({given.top_tokens[i], given.top_logprobs[i]});
  }
  return sample;
}

class PluginExecutor final : public Executor {
 public:
  PluginExecutor(const EnginePlugin& table, EngineContext* context, const Model& model, const Limits& limits,
                 Weights& weights)
      : table_(table),
        context_(context),
        weights_{sizeof(EngineWeights), &weights, acquire, release},
        pool_count_(model.pool_count),
        page_size_(limits.page_size) {
    for (const Program& program : model.programs) {
      std::vector<size_t>& widths = output_widths_.emplace_back();
      for (const ValueId id : program.outputs) widths.push_back(program.values.at(id).width());
    }
    if (table.extension != nullptr) {
      const void* found = table.extension(context, ENGINE_SAMPLING_EXTENSION, ENGINE_SAMPLING_VERSION);
      if (found != nullptr) sampling_ = abi::read(static_cast<const EngineSamplingExtension*>(found));
      found = table.extension(context, ENGINE_TIMING_EXTENSION, ENGINE_TIMING_VERSION);
      if (found != nullptr) timing_ = abi::read(static_cast<const EngineTimingExtension*>(found));
    }
    const ModelView view(model);
    const EngineLimits limits_view = view_of(limits);
    abi::call(table.load, context, &view.model, &limits_view, &weights_);
  }
  PluginExecutor(const PluginExecutor&) = delete;
  PluginExecutor& operator=(const PluginExecutor&) = delete;
  ~PluginExecutor() override { table_.unload(context_); }

  void reserve_state(const StateSize& size) override {
    require_equal("the state's number of pools", size.pages.size(), pool_count_);
    const EngineStateSize view = {sizeof(EngineStateSize), size.slots, size.pages.data()};
    abi::call(table_.reserve_state, context_, &view);
  }

  void submit(const Step& step) override {
    check_implied_lengths(step);
    const StepView view(step);
    if (step.sampling) {
      require(offers_sampling(), "the plugin does not sample");
      abi::call(sampling_.submit, context_, &view.step, &view.sampling);
    } else {
      abi::call(table_.submit, context_, &view.step);
    }
    in_flight_.push_back({step.sampling.has_value(), step.wanted.size()});
  }

  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override {
    std::vector<EngineBuffer> buffers;
    for (const Span<std::byte>& output : outputs)
      buffers.push_back({sizeof(EngineBuffer), output.data(), output.size()});
    const EngineArray buffer_array = array_of(buffers);
    const InFlight step = in_flight_.empty() ? InFlight{} : in_flight_.front();
    std::vector<EngineSample> results(step.sampled ? step.wanted : 0, {sizeof(EngineSample)});
    const EngineArray result_array = array_of(results);
    EngineError error = {sizeof(EngineError)};
    const EngineStatus status = step.sampled ? sampling_.wait(context_, &buffer_array, &result_array, &error)
                                             : table_.wait(context_, &buffer_array, &error);
    const bool refused = status != ENGINE_OK && abi::to_problem(error).reason == ENGINE_REASON_INVALID_ARGUMENT;
    if (!refused && !in_flight_.empty()) in_flight_.pop_front();
    if (status != ENGINE_OK) throw Error(abi::to_problem(error));
    std::vector<Sample> samples(results.size());
    std::transform(results.begin(), results.end(), samples.begin(), to_sample);
    return samples;
  }

  bool can_sample(const SamplingRow& row) const override {
    const SamplingRowView view(row);
    return offers_sampling() && sampling_.can_sample(context_, &view.row) != 0;
  }

  bool start_timing() override {
    if (timing_.start == nullptr || timing_.stop == nullptr) return false;
    EngineError error = {sizeof(EngineError)};
    if (timing_.start(context_, &error) == ENGINE_OK) return true;
    Problem problem = abi::to_problem(error);
    if (problem.reason != ENGINE_REASON_UNSUPPORTED) throw Error(std::move(problem));
    return false;
  }

  std::vector<Timing> stop_timing() override {
    if (timing_.stop == nullptr) return {};
    EngineArray array = {};
    abi::call(timing_.stop, context_, &array);
    std::vector<Timing> timings;
    for (const EngineTiming& each : abi::read_all<EngineTiming>(array)) {
      timings.push_back({abi::read_text(each.name), each.runs, each.seconds, each.bytes});
    }
    return timings;
  }

 private:
  struct InFlight {
    bool sampled = false;
    size_t wanted = 0;
  };

  bool offers_sampling() const {
    return sampling_.can_sample != nullptr && sampling_.submit != nullptr && sampling_.wait != nullptr;
  }

  // The ABI passes these lists without a length, so the plugin cannot check them.
  void check_implied_lengths(const Step& step) const {
    for (const Sequence& sequence : step.sequences) {
      require_equal("a sequence's number of page tables", sequence.page_tables.size(), pool_count_);
      for (const std::vector<uint32_t>& table : sequence.page_tables) {
        require(table.size() * page_size_ >= uint64_t{sequence.past} + sequence.tokens,
                "a page table does not cover its sequence");
      }
    }
    if (!step.sampling) return;
    require_below("the step's program", step.program, output_widths_.size());
    require_below("the sampled output", step.sampling->output, output_widths_[step.program].size());
    const size_t words = (output_widths_[step.program][step.sampling->output] + 31) / 32;
    for (const SamplingRow& row : step.sampling->rows) {
      if (!row.mask.empty()) require_equal("a mask's number of words", row.mask.size(), words);
    }
  }

  const EnginePlugin& table_;
  EngineContext* context_;
  EngineWeights weights_;
  EngineSamplingExtension sampling_ = {};
  EngineTimingExtension timing_ = {};
  size_t pool_count_;
  size_t page_size_;
  std::vector<std::vector<size_t>> output_widths_;  // for each program
  std::deque<InFlight> in_flight_;
};

// The model that `supports` was last asked about, with its view.
class KnownModel {
 public:
  explicit KnownModel(Model model) : model_(std::move(model)), view_(model_) {}

  const EngineModel* view() const { return &view_.model; }

  // Whether it has this node in the same place. A verdict depends on nothing else.
  bool has(const Model& model, size_t program_index, size_t node_index) const {
    if (program_index >= model_.programs.size()) return false;
    const Program& own_program = model_.programs[program_index];
    const Program& program = model.programs[program_index];
    if (own_program.nodes.size() != program.nodes.size() || own_program.values.size() != program.values.size() ||
        model_.constants.size() != model.constants.size() || model_.caches.size() != model.caches.size()) {
      return false;
    }
    const Node& own = own_program.nodes[node_index];
    const Node& node = program.nodes[node_index];
    if (own.inputs != node.inputs || own.outputs != node.outputs || own.cache != node.cache) return false;
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id != none && !same_shape(own_program.values.at(id), program.values[id])) return false;
      }
    }
    return (node.cache == none || same_cache(model_.caches.at(node.cache), model.caches[node.cache])) &&
           describe(model_, own_program, own) == describe(model, program, node);
  }

 private:
  static bool same_cache(const Cache& a, const Cache& b) {
    return a.kind == b.kind && a.element == b.element && a.pool == b.pool && a.heads == b.heads &&
           a.key_size == b.key_size && a.value_size == b.value_size;
  }

  Model model_;
  ModelView view_;
};

template <typename T>
uint32_t index_in(const std::vector<T>& list, const T& element) {
  require(!std::less<>()(&element, list.data()) && std::less<>()(&element, list.data() + list.size()),
          "the program and the node must be the model's own");
  return static_cast<uint32_t>(&element - list.data());
}

class PluginBackend final : public Backend {
 public:
  PluginBackend(const EnginePlugin& table, const EngineHost& host, const Options& options, uint32_t device)
      : table_(table) {
    const std::vector<EngineProperty> properties = view_of(options);
    const EngineArray array = array_of(properties);
    abi::call(table.open, &host, &array, &device, 1U, &context_);
  }
  PluginBackend(const PluginBackend&) = delete;
  PluginBackend& operator=(const PluginBackend&) = delete;
  ~PluginBackend() override { table_.close(context_); }

  Verdict supports(const Model& model, const Program& program, const Node& node) override {
    const uint32_t program_index = index_in(model.programs, program);
    const uint32_t node_index = index_in(program.nodes, node);
    if (!known_ || !known_->has(model, program_index, node_index)) known_ = std::make_unique<KnownModel>(model);
    EngineError why = {sizeof(EngineError)};
    const int32_t support = table_.supports(context_, known_->view(), program_index, node_index, &why);
    if (support == ENGINE_SUPPORT_NATIVE || support == ENGINE_SUPPORT_REFERENCE) return {Support{support}};
    Problem problem = abi::to_problem(why);
    const bool is_no_answer =
        problem.reason == ENGINE_REASON_DEVICE_LOST || problem.reason == ENGINE_REASON_OUT_OF_MEMORY;
    if (is_no_answer) throw Error(std::move(problem));
    return {Support::no, problem.message};
  }

  Plan plan(const Model& model, const Limits& limits) override {
    const ModelView view(model);
    const EngineLimits limits_view = view_of(limits);
    std::vector<uint64_t> page_bytes(model.pool_count);
    EnginePlan plan = {sizeof(EnginePlan), 0, 0, 0, 0, page_bytes.data()};
    abi::call(table_.plan, context_, &view.model, &limits_view, &plan);
    return {plan.weight_bytes, plan.scratch_bytes, plan.driver_bytes, plan.slot_bytes, page_bytes};
  }

  std::unique_ptr<Executor> load(const Model& model, const Limits& limits, Weights& weights) override {
    known_.reset();
    return std::make_unique<PluginExecutor>(table_, context_, model, limits, weights);
  }

 private:
  const EnginePlugin& table_;
  EngineContext* context_ = nullptr;
  std::unique_ptr<KnownModel> known_;
};

}  // namespace

Client::Client(const EnginePlugin* table) : table_(table) {
  if (table == nullptr) throw Error("invalid_table", "the plugin's entry point gave no table");
  if (table->abi_major != ENGINE_PLUGIN_ABI_MAJOR) {
    const std::string own = std::to_string(ENGINE_PLUGIN_ABI_MAJOR) + "." + std::to_string(ENGINE_PLUGIN_ABI_MINOR);
    const std::string found = std::to_string(table->abi_major) + "." + std::to_string(table->abi_minor);
    throw Error("abi_mismatch", "the plugin has ABI " + found + ", and the engine has ABI " + own,
                "Rebuild the plugin with this engine's SDK.");
  }
  if (table->size < offsetof(EnginePlugin, extension) + sizeof table->extension) {
    throw Error("invalid_table", "the plugin's table has only " + std::to_string(table->size) + " bytes");
  }
  if (table->list_devices == nullptr || table->open == nullptr || table->close == nullptr ||
      table->supports == nullptr || table->plan == nullptr || table->load == nullptr || table->unload == nullptr ||
      table->reserve_state == nullptr || table->submit == nullptr || table->wait == nullptr) {
    throw Error("invalid_table", "the plugin's table lacks a call");
  }
}

std::string Client::version() const { return abi::read_text(table_->version); }

std::vector<OptionDescription> Client::options() const {
  std::vector<OptionDescription> options;
  for (const EngineOption& option : abi::read_all<EngineOption>(table_->options)) {
    options.push_back({abi::read_text(option.name), abi::read_text(option.description)});
  }
  return options;
}

void Client::list_devices(const EngineHost& host, const Options& options, Findings& findings) const {
  const std::vector<EngineProperty> properties = view_of(options);
  const EngineArray array = array_of(properties);
  Collector collector = {findings};
  const EngineReport report = {sizeof(EngineReport), &collector, Collector::take<EngineDevice>,
                               Collector::take<EngineLibrary>, Collector::take<EngineError>};
  abi::call(table_->list_devices, &host, &array, &report);
  if (collector.failure) std::rethrow_exception(collector.failure);
}

std::unique_ptr<Backend> Client::open(const EngineHost& host, const Options& options, uint32_t device) const {
  return std::make_unique<PluginBackend>(*table_, host, options, device);
}

}  // namespace engine::kit
