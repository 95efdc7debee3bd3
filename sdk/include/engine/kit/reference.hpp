// A plain f32 implementation of every op: the oracle of conformance, and the base of a small plugin.
#pragma once

#include <engine/kit/backend.hpp>
#include <engine/kit/encodings.hpp>
#include <memory>
#include <vector>

namespace engine::kit {

/// A value in host memory during one step.
struct Tensor {
  const Value* value = nullptr;  ///< null for an optional input that was left out
  size_t rows = 0;
  size_t width = 0;
  void* data = nullptr;
  const Encoding* encoding = nullptr;  ///< set for a matrix that stays as stored (see Node::reads_matrix)

  explicit operator bool() const { return value != nullptr; }
  float* floats() const { return static_cast<float*>(data); }
  float* row(size_t index) const { return floats() + index * width; }
  const int32_t* integers() const { return static_cast<const int32_t*>(data); }

  /// Decodes rows of a weight.
  void decode(size_t first_row, size_t row_count, float* out) const;
};

/// One node with its operands.
struct Call {
  const Node& node;
  const Step& step;
  std::vector<Tensor> inputs;
  Tensor output;
  Tensor second_output = {};  ///< the weights of a moe_route
  float* slots = nullptr;     ///< of the node's slot cache, back to back, each [heads, rows, columns]

  Tensor input(size_t index) const { return index < inputs.size() ? inputs[index] : Tensor{}; }
};

/// Runs any node that has no paged cache.
void run_reference(const Call& call);

/// A model's slot caches in host memory, in f32 and as Call::slots has them.
class SlotStore {
 public:
  explicit SlotStore(const Model& model);

  /// Of one slot, over all slot caches.
  size_t slot_bytes() const;
  /// Leaves the memory untouched, so that slots that are never used cost nothing.
  void reserve(uint32_t slots);
  /// Does nothing for a copy of a page.
  void copy(const Copy& copy);
  /// Null for `none` and for a paged cache.
  float* slots(uint32_t cache) const { return cache == none ? nullptr : memory_[cache].get(); }

 private:
  std::vector<size_t> elements_;  ///< for each cache; 0 for a paged one
  std::vector<std::unique_ptr<float[]>> memory_;
};

/// Runs every op through its reference, caches in f32 included. A small plugin derives from it and overrides `run` for
/// the nodes that it does better, and `supports` to call those native.
class ReferenceBackend : public Backend {
 public:
  Verdict supports(const Model& model, const Program& program, const Node& node) override;
  Plan plan(const Model& model, const Limits& limits) override;
  std::unique_ptr<Executor> load(const Model& model, const Limits& limits, Weights& weights) override;

  /// Returns false to leave the node to its reference.
  virtual bool run(const Call& /*call*/) { return false; }

  /// Whether its executors offer the sampling extension, through kit::sample.
  virtual bool samples() const { return false; }
};

}  // namespace engine::kit
