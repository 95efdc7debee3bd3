// Runs a step as it is submitted, node by node in one arena, and keeps the outputs until they are waited for.
#include <algorithm>
#include <cstring>
#include <deque>
#include <engine/kit/reference.hpp>
#include <engine/kit/scratch.hpp>
#include <engine/kit/timing.hpp>

#include "../require.hpp"
#include "attention.hpp"

namespace engine::kit {
namespace {

constexpr size_t alignment = 64;

// The forms in which the nodes read a constant. A tied weight may be needed in both.
struct Forms {
  bool stored = false;
  bool decoded = false;
};

std::vector<Forms> forms_of(const Model& model) {
  std::vector<Forms> forms(model.constants.size());
  for (const Program& program : model.programs) {
    for (const Node& node : program.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const uint32_t constant = node.inputs[i] == none ? none : program.values[node.inputs[i]].constant;
        if (constant != none) (node.reads_matrix(i) ? forms[constant].stored : forms[constant].decoded) = true;
      }
    }
  }
  return forms;
}

const Encoding& encoding_of(const Constant& constant) {
  const Encoding* encoding = find_encoding(constant.encoding);
  if (encoding == nullptr) throw Error(ENGINE_REASON_UNSUPPORTED, "unknown encoding '" + constant.encoding + "'");
  return *encoding;
}

ScratchLayout layout_of(const Program& program, const Limits& limits) {
  return plan_scratch(program, unfused(program), limits.counts, alignment);
}

class ReferenceExecutor final : public Executor {
 public:
  ReferenceExecutor(ReferenceBackend& backend, const Model& model, const Limits& limits, Weights& weights)
      : backend_(backend), model_(model), limits_(limits), constants_(model.constants.size()), slots_(model) {
    const std::vector<Forms> forms = forms_of(model);
    for (uint32_t i = 0; i < forms.size(); ++i) {
      if (forms[i].decoded) constants_[i].decoded = read_floats(weights, model, i);
      if (!forms[i].stored) continue;
      constants_[i].encoding = &encoding_of(model.constants[i]);
      constants_[i].stored = HeldRows(weights, {i, 0, model.constants[i].rows()});
    }
    size_t bytes = 0;
    for (const Program& program : model.programs) {
      tasks_.push_back(unfused(program));
      layouts_.push_back(layout_of(program, limits));
      bytes = std::max(bytes, layouts_.back().bytes);
    }
    arena_.reset(new float[bytes / sizeof(float)]);
  }

  void reserve_state(const StateSize& size) override {
    state_ = {};
    caches_.clear();
    for (const Cache& cache : model_.caches) {
      caches_.emplace_back(cache, limits_.page_size, cache.kind == CacheKind::paged ? size.pages.at(cache.pool) : 0);
    }
    slots_.reserve(size.slots);
    state_ = size;
  }

  void submit(const Step& step) override {
    validate(step, model_, limits_, state_);  // the core also runs this executor directly, with no glue before it
    const Program& program = model_.programs[step.program];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      std::copy(step.inputs[i].begin(), step.inputs[i].end(), bytes_of(step, program.inputs[i]));
    }
    if (step.sampling && step.sampling->fed_input != none) feed(step, step.sampling->fed_input);
    for (const Copy& copy : step.copies) {
      slots_.copy(copy);
      for (size_t i = 0; i < caches_.size(); ++i) {
        const bool in_pool = model_.caches[i].kind == CacheKind::paged && model_.caches[i].pool == copy.pool;
        if (in_pool) caches_[i].copy_page(copy.source, copy.destination);
      }
    }
    timer_.run(model_, step, tasks_[step.program], [&](const Task& task) { run(step, std::get<Node>(task.work)); });
    finished_.push_back(collect(step));
    last_samples_ = finished_.back().samples;
  }

  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override {
    require(!finished_.empty(), "no step is in flight");
    Result& result = finished_.front();
    require_equal("the number of output buffers", outputs.size(), result.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      require_equal("an output's size in bytes", outputs[i].size(), result.outputs[i].size());
      std::copy(result.outputs[i].begin(), result.outputs[i].end(), outputs[i].begin());
    }
    std::vector<Sample> samples = std::move(result.samples);
    finished_.pop_front();
    return samples;
  }

  bool can_sample(const SamplingRow& /*row*/) const override { return backend_.samples(); }

  bool start_timing() override {
    timer_.start();
    return true;
  }
  std::vector<Timing> stop_timing() override { return timer_.stop(); }

 private:
  struct LoadedConstant {
    const Encoding* encoding = nullptr;
    HeldRows stored;
    std::vector<float> decoded;
  };

  struct Result {
    std::vector<Bytes> outputs;
    std::vector<Sample> samples;
  };

  std::byte* bytes_of(const Step& step, ValueId id) const {
    return reinterpret_cast<std::byte*>(arena_.get()) + layouts_[step.program].offsets[id];
  }

  Tensor tensor_of(const Step& step, ValueId id, bool stored = false) {
    if (id == none) return {};
    const Value& value = model_.programs[step.program].values[id];
    const size_t rows = value.rows(step.counts());
    if (value.constant == none) return {&value, rows, value.width(), bytes_of(step, id)};
    LoadedConstant& constant = constants_[value.constant];
    if (!stored) return {&value, rows, value.width(), constant.decoded.data()};
    return {&value, rows, value.width(), const_cast<std::byte*>(constant.stored.data()), constant.encoding};
  }

  void feed(const Step& step, uint32_t input) {
    const Tensor ids = tensor_of(step, model_.programs[step.program].inputs[input]);
    for (int32_t& id : Span<int32_t>(static_cast<int32_t*>(ids.data), ids.rows * ids.width)) {
      if (id >= 0) continue;
      require_below("a fed row", -1 - id, last_samples_.size());
      id = static_cast<int32_t>(last_samples_[-1 - id].token);
    }
  }

  void run(const Step& step, const Node& node) {
    Call call = {node, step, {}, tensor_of(step, node.outputs.at(0))};
    if (call.output.rows == 0) return;
    if (node.outputs.size() > 1) call.second_output = tensor_of(step, node.outputs[1]);
    call.slots = slots_.slots(node.cache);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      call.inputs.push_back(tensor_of(step, node.inputs[i], node.reads_matrix(i)));
    }
    if (backend_.run(call)) return;
    if (node.cache != none && call.slots == nullptr) return run_attention(call, &caches_[node.cache]);
    run_reference(call);
  }

  Result collect(const Step& step) {
    const std::vector<ValueId>& outputs = model_.programs[step.program].outputs;
    Result result = {std::vector<Bytes>(outputs.size()), {}};
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor output = tensor_of(step, outputs[i]);
      if (step.sampling && step.sampling->output == i) {
        for (size_t row = 0; row < output.rows; ++row) {
          result.samples.push_back(sample({output.row(row), output.width}, step.sampling->rows[row]));
        }
      } else {
        const std::byte* first = bytes_of(step, outputs[i]);
        result.outputs[i].assign(first, first + output.value->bytes(step.counts()));
      }
    }
    return result;
  }

  ReferenceBackend& backend_;
  Model model_;
  Limits limits_;
  StateSize state_;
  std::vector<LoadedConstant> constants_;
  SlotStore slots_;
  std::vector<std::vector<Task>> tasks_;  // for each program
  std::vector<ScratchLayout> layouts_;
  std::unique_ptr<float[]> arena_;
  std::vector<PagedCache> caches_;
  std::deque<Result> finished_;
  std::vector<Sample> last_samples_;
  TaskTimer timer_;
};

}  // namespace

Verdict ReferenceBackend::supports(const Model& /*model*/, const Program& /*program*/, const Node& node) {
  if (const auto* unknown = std::get_if<op::Unknown>(&node.op)) return {Support::no, unknown->why};
  return {Support::reference};
}

Plan ReferenceBackend::plan(const Model& model, const Limits& limits) {
  Plan plan;
  const std::vector<Forms> forms = forms_of(model);
  for (size_t i = 0; i < forms.size(); ++i) {
    const Constant& constant = model.constants[i];
    if (forms[i].stored) plan.weight_bytes += constant.rows() * encoding_of(constant).row_bytes(constant.width());
    if (forms[i].decoded) plan.weight_bytes += constant.rows() * constant.width() * sizeof(float);
  }
  for (const Program& program : model.programs) {
    plan.scratch_bytes = std::max<uint64_t>(plan.scratch_bytes, layout_of(program, limits).bytes);
  }
  plan.slot_bytes = SlotStore(model).slot_bytes();
  plan.page_bytes.resize(model.pool_count);
  for (const Cache& cache : model.caches) {
    if (cache.kind != CacheKind::paged) continue;
    plan.page_bytes[cache.pool] += limits.page_size * PagedCache::token_floats(cache) * sizeof(float);
  }
  return plan;
}

std::unique_ptr<Executor> ReferenceBackend::load(const Model& model, const Limits& limits, Weights& weights) {
  validate(model);
  return std::make_unique<ReferenceExecutor>(*this, model, limits, weights);
}

}  // namespace engine::kit
