#include "plugins/cuda/operations/operation.hpp"

#include <algorithm>

namespace engine::cuda {

int Setup::shared_bytes_beside_next() const {
  constexpr int reserved = 1024;  // by the hardware, for each block
  return holds_two_kernels(target) ? (target.block_shared_bytes - reserved) / 2 : target.block_shared_bytes;
}

std::optional<kit::NormBlock> Setup::leading_norm(const kit::Projection& projection) const {
  const auto found = leading_norms.find(first_output(projection));
  return found != leading_norms.end() ? std::optional(found->second) : std::nullopt;
}

Address Frame::address(kit::ValueId id) const {
  if (id == kit::none) return 0;
  if (program.values[id].constant != kit::none) return weights.floats(program.values[id].constant);
  const auto input = std::find(program.inputs.begin(), program.inputs.end(), id);
  if (input != program.inputs.end()) return step + layout.inputs[input - program.inputs.begin()];
  return values + scratch.offsets[id];
}

kernels::Norm Frame::norm(const std::optional<kit::Norm>& norm) const {
  if (!norm) return {};
  return {address(norm->weight), address(norm->bias), norm_kind(norm), norm->epsilon};
}

kernels::NormParameters Frame::norm_block(const std::optional<kit::NormBlock>& block) const {
  if (!block) return {};
  return {{address(block->input), norm(block->norm), static_cast<int>(block->group_size)},
          address(block->output),
          address(block->gate),
          address(block->residual),
          to_kernel(block->function),
          block->scale};
}

kernels::Rotation Frame::rotation(const std::optional<kit::Rotation>& rotation) const {
  if (!rotation) return {};
  return {address(rotation->positions), address(rotation->frequencies), width(rotation->frequencies),
          rotation->op.interleaved ? 1 : 0, rotation->op.scale};
}

kernels::NormKind norm_kind(const std::optional<kit::Norm>& norm) {
  if (!norm) return kernels::NormKind::none;
  return norm->centred ? kernels::NormKind::centred : kernels::NormKind::rms;
}

kernels::Function to_kernel(kit::Function function) {
  static_assert(static_cast<int>(kit::Function::softplus) == static_cast<int>(kernels::Function::softplus));
  return static_cast<kernels::Function>(function);
}

kernels::Finish to_kernel(kit::Finish finish) {
  static_assert(static_cast<int>(kit::Finish::multiply) == static_cast<int>(kernels::Finish::multiply));
  return static_cast<kernels::Finish>(finish);
}

Grid row_grid(size_t rows, int width) {
  // With many rows, small blocks hide each other's barriers. With few, a product's block must fit beside one.
  const int most = rows > 256 ? 256 : 512;
  return {.x = rows, .threads = std::min(most, kernels::round_up(kernels::divide_up(width, 8), kernels::warp_size))};
}

Grid octet_grid(size_t rows, int width) { return {rows, static_cast<size_t>(kernels::divide_up(width, 256 * 8))}; }

}  // namespace engine::cuda
