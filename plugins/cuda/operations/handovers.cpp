// Work that a projection takes over from the task in front of it, while it prepares its own input.
#include <algorithm>

#include "plugins/cuda/operations/products.hpp"

namespace engine::cuda {
namespace {

// With one token, the norm block's output is complete only when the product has ended, so it cannot be an operand too.
bool can_lead(const Setup& setup, const kit::NormBlock& block, const kit::Projection& projection) {
  return projection.input == block.output && projection.residual != block.output && projection.factor != block.output &&
         block.residual != kit::none && block.gate == kit::none &&
         block.group_size == setup.program.values[block.input].width() &&
         !(projection.norm && projection.norm->centred) && can_fuse(setup, projection);
}

}  // namespace

void merge_leading_norms(Setup& setup, std::vector<kit::Task>& tasks) {
  std::vector<kit::Task> merged;
  for (kit::Task& task : tasks) {
    const auto* block = merged.empty() ? nullptr : std::get_if<kit::NormBlock>(&merged.back().work);
    const auto* projection = std::get_if<kit::Projection>(&task.work);
    if (block != nullptr && projection != nullptr && can_lead(setup, *block, *projection)) {
      setup.leading_norms[first_output(*projection)] = *block;
      std::erase(task.reads, block->output);
      task.reads.insert(task.reads.end(), merged.back().reads.begin(), merged.back().reads.end());
      task.writes.push_back(block->output);
      merged.pop_back();
    }
    merged.push_back(std::move(task));
  }
  tasks = std::move(merged);
}

void find_open_gates(Setup& setup, const std::vector<kit::Task>& tasks) {
  const auto in_bf16 = [&](const kit::Product& product) {
    return multiplies_in_bf16(setup.matrix(product.weight).format, setup.target);
  };
  for (size_t i = 0; i + 1 < tasks.size(); ++i) {
    const auto* gate = std::get_if<kit::Projection>(&tasks[i].work);
    const auto* down = std::get_if<kit::Projection>(&tasks[i + 1].work);
    if (gate == nullptr || down == nullptr || gate->finish != kit::Finish::gate) continue;
    const kit::ValueId value = gate->output;
    const auto uses = [&](const std::vector<kit::ValueId>& list) {
      return std::count(list.begin(), list.end(), value);
    };
    auto readers = uses(setup.program.outputs);
    for (const kit::Node& node : setup.program.nodes) readers += uses(node.inputs);
    const std::vector<kit::Product>& halves = gate->products;
    if (readers == 1 && down->input == value && down->products.size() == 1 && !down->norm &&
        halves[0].bias == kit::none && halves[1].bias == kit::none && in_bf16(halves[0]) == in_bf16(halves[1]) &&
        most_rows_without_blas(setup, *gate) == most_rows_without_blas(setup, *down)) {
      setup.open_gates[value] = {gate->function, !in_bf16(halves[0])};
    }
  }
}

}  // namespace engine::cuda
