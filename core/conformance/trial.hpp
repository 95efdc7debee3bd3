#pragma once

#include <deque>
#include <functional>

#include "core/conformance/case.hpp"
#include "core/conformance/oracle.hpp"
#include "core/conformance/test_model.hpp"

namespace engine::conformance {

/// Step sizes that reach the kernels for decoding, small batches and prefill, and both sides of their borders.
inline const std::vector<uint32_t> all_token_counts = {1, 2, 5, 8, 9, 17, 33, 70, 300};
inline const std::vector<uint32_t> few_token_counts = {1, 5, 33};

[[noreturn]] void fail_case(std::string message);

/// The same in nearly every case, so that a backend that compiles kernels can reuse them. The page size is the offered
/// one nearest to the wish.
kit::Limits limits_for(const kit::Device& device, uint32_t page_size = 16);

/// A model loaded on the backend and on the oracle. Whatever goes wrong ends the case.
class Trial {
 public:
  Trial(Session& session, TestModel& model) : Trial(session, model, limits_for(session.target.device)) {}
  Trial(Session& session, TestModel& model, const kit::Limits& limits);

  kit::Executor& executor() { return *executor_; }
  const kit::Limits& limits() const { return limits_; }
  void reserve_state(const kit::StateSize& size);

  /// A step of program 0 with one sequence, random activations for the f32 inputs and zeros for the others.
  kit::Step step_of(uint32_t tokens);
  /// Gives the step such inputs.
  void fill_inputs(kit::Step& step);

  struct Result {
    std::vector<std::vector<float>> outputs;
    std::vector<kit::Sample> samples;
  };

  /// Outputs are compared with the oracle's, unless the step samples or `compared` is false.
  void submit(const kit::Step& step, bool compared = true);
  Result wait();

  /// Submits and waits, twice: the bits must repeat.
  void run(const kit::Step& step);

  /// Unloads, which must release every weight.
  void finish();

 private:
  struct Pending {
    kit::Step step;
    std::vector<Expected> expected;
  };

  std::string describe_output(const kit::Step& step, size_t output) const;

  Session& session_;
  TestModel& model_;
  kit::Limits limits_;
  std::unique_ptr<kit::Executor> executor_;
  std::optional<Oracle> oracle_;
  std::deque<Pending> pending_;
};

/// A case that builds a model without caches and runs a step of each size; 0 stands for a program with no varying axis.
/// `prepare` may change each step.
Case stateless_case(std::string name, std::vector<uint32_t> token_counts, std::function<void(TestModel&)> build,
                    std::function<void(Generator&, kit::Step&)> prepare = {});

}  // namespace engine::conformance
