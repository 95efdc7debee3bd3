#include <engine/kit/model.hpp>

namespace engine::kit {
namespace {

size_t last_of(const std::vector<int64_t>& dimensions) { return dimensions.empty() ? 1 : dimensions.back(); }

size_t rows_of(const std::vector<int64_t>& dimensions) {
  size_t rows = 1;
  for (size_t i = 0; i + 1 < dimensions.size(); ++i) rows *= dimensions[i];
  return rows;
}

}  // namespace

uint32_t Counts::along(Axis axis) const {
  switch (axis) {
    case Axis::tokens:
      return tokens;
    case Axis::wanted:
      return wanted;
    case Axis::sequences:
      return sequences;
    default:
      return 1;
  }
}

size_t Constant::width() const { return last_of(dimensions); }
size_t Constant::rows() const { return rows_of(dimensions); }

size_t Value::width() const { return last_of(dimensions); }
size_t Value::rows(const Counts& counts) const { return counts.along(axis) * rows_of(dimensions); }

bool Node::reads_matrix(size_t index) const {
  if (std::holds_alternative<op::Linear>(op)) return index == 1;
  if (std::holds_alternative<op::Embed>(op)) return index == 0;
  return std::holds_alternative<op::MoeFfn>(op) && index >= 3 && index <= 5;
}

}  // namespace engine::kit
