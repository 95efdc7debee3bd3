#include "constants.hpp"

#include <algorithm>

namespace engine::cpu {
namespace {

/// What a thread holds of the file at a time: small beside any model, and large beside the cost of releasing it.
constexpr size_t slice_bytes = 2 << 20;

}  // namespace

Constants::Constants(const kit::Model& model, const Kernels& kernels) : entries_(model.constants.size()) {
  const auto use = [&](const kit::Program& program, kit::ValueId value, bool as_matrix) {
    const uint32_t index = value == kit::none ? kit::none : program.values[value].constant;
    if (index == kit::none) return;
    const kit::Constant& constant = model.constants[index];
    Entry& entry = entries_[index];
    if (as_matrix && !entry.matrix) matrix_bytes_ += entry.matrix.emplace(constant, kernels).bytes();
    if (!as_matrix && !std::exchange(entry.as_floats, true)) {
      float_bytes_ += constant.rows() * constant.width() * sizeof(float);
    }
  };
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) use(program, node.inputs[i], node.reads_matrix(i));
    }
    for (const kit::ValueId output : program.outputs) use(program, output, false);
  }
}

void Constants::load(const kit::Model& model, kit::Weights& weights, ThreadPool& pool, const kit::Host& host) {
  matrices_ = Memory(matrix_bytes_, "the weights", Memory::Pages::huge);
  std::byte* next = matrices_.data();
  std::vector<kit::RowRange> slices;
  size_t total = float_bytes_;
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if (entry.as_floats) entry.floats = kit::read_floats(weights, model, index);
    if (!entry.matrix) continue;
    PackedMatrix& matrix = *entry.matrix;
    matrix.place(next);
    next += matrix.bytes();
    total += matrix.experts() * matrix.rows() * matrix.row_bytes();
    const size_t step = round_up(divide_up(slice_bytes, matrix.row_bytes()), band_rows);
    for (size_t first = 0; first < matrix.experts() * matrix.rows(); first += matrix.rows()) {
      for (size_t row = 0; row < matrix.rows(); row += step) {
        slices.push_back({index, first + row, std::min(step, matrix.rows() - row)});
      }
    }
  }

  std::atomic<size_t> done = float_bytes_;
  pool.run(slices.size(), [&](size_t index, unsigned thread) {
    if (thread == 0) host.progress("loading weights", done, total);
    const kit::RowRange& slice = slices[index];
    const PackedMatrix& packed = matrix(slice.constant);
    const size_t row = slice.first % packed.rows();
    packed.expert(slice.first / packed.rows()).pack({row, row + slice.count}, kit::HeldRows(weights, slice).data());
    done += slice.count * packed.row_bytes();
  });
  host.progress("loading weights", total, total);
}

}  // namespace engine::cpu
