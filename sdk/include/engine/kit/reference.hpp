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
  const Encoding* encoding = nullptr;  ///< set for the weight of a linear or an embed, which stays as stored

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

  Tensor input(size_t index) const { return index < inputs.size() ? inputs[index] : Tensor{}; }
};

/// Runs any node that has no cache.
void run_reference(const Call& call);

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
