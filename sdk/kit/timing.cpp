// What a task is called in a profile, what it reads, and how long it takes on the host.
#include <algorithm>
#include <engine/kit/encodings.hpp>
#include <engine/kit/timing.hpp>

namespace engine::kit {
namespace {

class TaskNamer {
 public:
  TaskNamer(const Model& model, const Program& program) : model_(model), program_(program) {}

  std::string operator()(const Node& node) const {
    std::vector<ValueId> matrices;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.reads_matrix(index)) matrices.push_back(node.inputs[index]);
    }
    const bool linear = std::holds_alternative<op::Linear>(node.op);
    return name_of(node.op) + encodings_of(matrices) + (linear ? shape_of(matrices) : "");
  }

  std::string operator()(const Projection& projection) const {
    std::vector<ValueId> matrices(projection.products.size());
    std::transform(projection.products.begin(), projection.products.end(), matrices.begin(),
                   [](const Product& product) { return product.weight; });
    return before(projection.norm) + "linear" + after(projection.finish) + encodings_of(matrices) + shape_of(matrices);
  }

  std::string operator()(const AttentionBlock& block) const {
    return block.op.window == 0 ? "attention" : "attention window " + std::to_string(block.op.window);
  }

  std::string operator()(const NormBlock& block) const {
    return std::string("rms_norm") + (block.gate != none ? "+glu" : "") + (block.residual != none ? "+add" : "");
  }

  std::string operator()(const ExpertBlock& block) const {
    return before(block.norm) + (block.routing ? "moe_route+" : "") + "moe_ffn" +
           (block.residual != none ? "+add" : "") +
           encodings_of({block.gate.weight, block.up.weight, block.down.weight});
  }

 private:
  static std::string before(const std::optional<Norm>& norm) {
    if (!norm) return "";
    return norm->centred ? "layer_norm+" : "rms_norm+";
  }

  static const char* after(Finish finish) {
    if (finish == Finish::store) return "";
    if (finish == Finish::activate) return "+unary";
    return finish == Finish::add ? "+add" : "+glu";
  }

  const Constant& constant(ValueId id) const { return model_.constants[program_.values[id].constant]; }

  // " q4_k/q6_k"
  std::string encodings_of(const std::vector<ValueId>& matrices) const {
    std::string list;
    for (auto id = matrices.begin(); id != matrices.end(); ++id) {
      const std::string& encoding = constant(*id).encoding;
      if (std::any_of(matrices.begin(), id, [&](ValueId other) { return constant(other).encoding == encoding; }))
        continue;
      list += (list.empty() ? " " : "/") + encoding;
    }
    return list;
  }

  // The input's width, then that of all outputs.
  std::string shape_of(const std::vector<ValueId>& matrices) const {
    size_t rows = 0;
    for (const ValueId id : matrices) rows += constant(id).rows();
    return " " + std::to_string(constant(matrices.front()).width()) + "x" + std::to_string(rows);
  }

  const Model& model_;
  const Program& program_;
};

// Constants of which a row of the task reads only some entries along the first dimension.
struct SparseReads {
  std::vector<ValueId> constants = {};
  size_t entries_a_row = 0;
};

SparseReads sparse_reads_of(const Program& program, const Task& task) {
  if (const auto* block = std::get_if<ExpertBlock>(&task.work)) {
    return {
        {block->gate.weight, block->up.weight, block->down.weight, block->gate.bias, block->up.bias, block->down.bias},
        block->top_k};
  }
  const auto* node = std::get_if<Node>(&task.work);
  if (node == nullptr) return {};
  if (std::holds_alternative<op::Embed>(node->op)) return {{node->inputs[0]}, 1};
  if (!std::holds_alternative<op::MoeFfn>(node->op)) return {};
  return {{node->inputs.begin() + 3, node->inputs.end()}, program.values[node->inputs[1]].width()};
}

}  // namespace

std::string describe(const Model& model, const Program& program, const Task& task) {
  return std::visit(TaskNamer(model, program), task.work);
}

uint64_t weight_bytes(const Model& model, const Program& program, const Task& task, size_t rows) {
  if (rows == 0) return 0;
  const SparseReads sparse = sparse_reads_of(program, task);
  uint64_t total = 0;
  for (auto id = task.reads.begin(); id != task.reads.end(); ++id) {
    if (*id == none || program.values[*id].constant == none || std::find(task.reads.begin(), id, *id) != id) continue;
    const Constant& constant = model.constants[program.values[*id].constant];
    const Encoding* encoding = find_encoding(constant.encoding);
    uint64_t bytes = encoding != nullptr ? constant.rows() * encoding->row_bytes(constant.width()) : 0;
    if (std::find(sparse.constants.begin(), sparse.constants.end(), *id) != sparse.constants.end()) {
      const auto entries = static_cast<uint64_t>(constant.dimensions.front());
      bytes = bytes / entries * std::min<uint64_t>(entries, rows * sparse.entries_a_row);
    }
    total += bytes;
  }
  return total;
}

void TaskTimer::start() {
  timings_.clear();
  started_ = true;
}

std::vector<Timing> TaskTimer::stop() {
  std::vector<Timing> all;
  for (const std::vector<Timing>& program : timings_) all.insert(all.end(), program.begin(), program.end());
  timings_.clear();
  started_ = false;
  return all;
}

void TaskTimer::add(const Model& model, const Step& step, const std::vector<Task>& tasks, size_t index,
                    Clock::duration time) {
  const Program& program = model.programs[step.program];
  const Task& task = tasks[index];
  timings_.resize(model.programs.size());
  timings_[step.program].resize(tasks.size());
  Timing& timing = timings_[step.program][index];
  if (timing.name.empty()) timing.name = describe(model, program, task);
  const size_t rows = program.values[task.writes.front()].rows(step.counts());
  if (rows == 0) return;
  ++timing.runs;
  timing.seconds += std::chrono::duration<double>(time).count();
  timing.bytes += weight_bytes(model, program, task, rows);
}

}  // namespace engine::kit
