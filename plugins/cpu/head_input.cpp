#include "head_input.hpp"

#include <algorithm>
#include <cmath>

namespace engine::cpu {

const float* RotationTables::table(const kit::Rotation& rotation, const Frame& frame) {
  const float* frequencies = frame.floats(rotation.frequencies);
  for (size_t i = 0; i < used_; ++i) {
    const kit::Rotation& known = tables_[i].rotation;
    if (known.positions == rotation.positions && frame.floats(known.frequencies) == frequencies &&
        known.op.scale == rotation.op.scale) {
      return tables_[i].entries.data();
    }
  }

  if (used_ == tables_.size()) tables_.emplace_back();
  Table& table = tables_[used_++];
  const size_t pairs = frame.width(rotation.frequencies);
  table.rotation = rotation;
  table.entries.resize(frame.counts.tokens * 2 * pairs);
  const int32_t* positions = frame.integers(rotation.positions);
  frame.pool.run(frame.counts.tokens, 16, [&](size_t token, unsigned /*thread*/) {
    float* entries = table.entries.data() + token * 2 * pairs;
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(positions[token]) * frequencies[pair];
      entries[pair] = std::cos(angle) * rotation.op.scale;
      entries[pairs + pair] = std::sin(angle) * rotation.op.scale;
    }
  });
  return table.entries.data();
}

HeadReader::HeadReader(const kit::HeadInput& input, size_t head_size, const Frame& frame, RotationTables& rotations)
    : kernels_(frame.kernels),
      rows_(frame.floats(input.input)),
      width_(frame.width(input.input)),
      head_size_(head_size) {
  if (input.norm) norm_ = frame.row_norm(*input.norm);
  if (input.rotation) {
    rotations_ = rotations.table(*input.rotation, frame);
    pairs_ = frame.width(input.rotation->frequencies);
    interleaved_ = input.rotation->op.interleaved;
  }
}

void HeadReader::read(size_t token, size_t head, float* out) const {
  const float* x = rows_ + token * width_ + head * head_size_;
  if (norm_) {
    kernels_.normalise(x, head_size_, *norm_, out);
  } else {
    std::copy_n(x, head_size_, out);
  }
  if (pairs_ != 0) kernels_.rotate(out, pairs_, interleaved_, rotations_ + token * 2 * pairs_);
}

}  // namespace engine::cpu
