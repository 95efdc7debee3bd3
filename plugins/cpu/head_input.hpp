// What happens to each head of a query or a key before attention: its norm, then its rotation.
#pragma once

#include <deque>
#include <vector>

#include "frame.hpp"

namespace engine::cpu {

/// The cosines and sines of a step's ropes. Most layers turn by the same angles, so each set is worked out once.
class RotationTables {
 public:
  /// Forgets the last step's.
  void clear() { used_ = 0; }

  /// For each token its cosines, then its sines, both times the rope's scale. Valid until clear().
  const float* table(const kit::Rotation& rotation, const Frame& frame);

 private:
  struct Table {
    kit::Rotation rotation;
    std::vector<float> entries;
  };

  std::deque<Table> tables_;
  size_t used_ = 0;
};

class HeadReader {
 public:
  HeadReader(const kit::HeadInput& input, size_t head_size, const Frame& frame, RotationTables& rotations);

  void read(size_t token, size_t head, float* out) const;

 private:
  const Kernels& kernels_;
  const float* rows_;
  size_t width_;
  size_t head_size_;
  std::optional<RowNorm> norm_;
  const float* rotations_ = nullptr;
  size_t pairs_ = 0;
  bool interleaved_ = false;
};

}  // namespace engine::cpu
