#include <cstring>
#include <engine/kit/weights.hpp>

namespace engine::kit {

std::vector<float> read_floats(Weights& weights, const Model& model, uint32_t constant) {
  const Constant& shape = model.constants.at(constant);
  const HeldRows rows(weights, {constant, 0, shape.rows()}, true);
  std::vector<float> floats(shape.rows() * shape.width());
  std::memcpy(floats.data(), rows.data(), floats.size() * sizeof(float));
  return floats;
}

}  // namespace engine::kit
