// The ops that carry a state from step to step: the causal convolution and the gated delta rule.
#pragma once

#include <algorithm>

#include "frame.hpp"

namespace engine::cpu {

/// The states of one layer in f32, as [slot][head]. A head's columns are padded to whole strips.
class SlotCache {
 public:
  SlotCache(const kit::Cache& shape, const Kernels& kernels)
      : heads_(shape.heads), head_floats_(shape.key_size * round_up(shape.value_size, kernels.strip_rows)) {}

  size_t head_floats() const { return head_floats_; }
  size_t slot_bytes() const { return heads_ * head_floats_ * sizeof(float); }

  void reserve(size_t slots) { memory_ = Memory(slots * slot_bytes(), "the recurrent states"); }

  /// Null for `none`.
  float* state(uint32_t slot, size_t head = 0) const {
    return slot == kit::none ? nullptr : memory_.floats() + (slot * heads_ + head) * head_floats_;
  }

  void copy_slot(uint32_t source, uint32_t destination) const {
    if (source != destination) std::copy_n(state(source), heads_ * head_floats_, state(destination));
  }

 private:
  size_t heads_;
  size_t head_floats_;
  Memory memory_;
};

WorkspaceSize recurrent_workspace(const kit::Node& node, const Outline& outline);

/// For a node with a slot cache.
void run_recurrent(const kit::Node& node, const Frame& frame, const Workspace& workspace, const SlotCache& cache);

}  // namespace engine::cpu
