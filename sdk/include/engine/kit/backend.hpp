// What a plugin implements. The host sees a plugin through the same two classes.
#pragma once

#include <engine/kit/error.hpp>
#include <engine/kit/model.hpp>
#include <engine/kit/span.hpp>
#include <engine/kit/step.hpp>
#include <engine/kit/weights.hpp>
#include <memory>
#include <string>
#include <vector>

namespace engine::kit {

/// What one task took since the timing began.
struct Timing {
  std::string name;
  uint64_t runs = 0;
  double seconds = 0;
  uint64_t bytes = 0;  ///< of weights read, over all runs
};

/// A loaded model. Destroying it drops the steps in flight.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void reserve_state(const StateSize& size) = 0;

  /// Queues a step. At most two are in flight.
  virtual void submit(const Step& step) = 0;

  /// Waits for the oldest step and fills a buffer for each output; that of a sampled output is empty. Returns a sample
  /// for each wanted row if the step asked for them.
  virtual std::vector<Sample> wait(Span<const Span<std::byte>> outputs) = 0;

  /// Whether it samples such a row by itself. One that does also feeds sampled tokens into the next step.
  virtual bool can_sample(const SamplingRow& /*row*/) const { return false; }

  /// Times the tasks of every step from now on, from zero; false if it cannot. No step is in flight at either call.
  virtual bool start_timing() { return false; }
  /// One for each task. The host adds up those with equal names.
  virtual std::vector<Timing> stop_timing() { return {}; }
};

enum class Support { no = ENGINE_SUPPORT_NO, reference = ENGINE_SUPPORT_REFERENCE, native = ENGINE_SUPPORT_NATIVE };

struct Verdict {
  Support support = Support::no;
  std::string why_not = {};
};

struct Plan {
  uint64_t weight_bytes = 0;
  uint64_t scratch_bytes = 0;
  uint64_t driver_bytes = 0;
  uint64_t slot_bytes = 0;
  std::vector<uint64_t> page_bytes = {};  ///< for each pool
};

/// A context on a device. It outlives its executor, and has at most one at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  /// `node` is one of `program`'s. The glue has already declined unknown ops and encodings.
  virtual Verdict supports(const Model& model, const Program& program, const Node& node) = 0;

  /// These two see only models whose every node is supported. The executor copies what it keeps of `model`.
  virtual Plan plan(const Model& model, const Limits& limits) = 0;
  virtual std::unique_ptr<Executor> load(const Model& model, const Limits& limits, Weights& weights) = 0;
};

}  // namespace engine::kit
