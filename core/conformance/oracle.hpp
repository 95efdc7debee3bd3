#pragma once

#include <optional>
#include <string>

#include "core/conformance/error_model.hpp"

namespace engine::conformance {

/// One output as the references give it, with the variance of each element's allowed error.
struct Expected {
  std::vector<float> values;
  Variances variances;
  size_t width = 1;

  /// What is wrong with a backend's answer, if anything.
  std::optional<std::string> fault_in(const std::vector<float>& actual) const;
};

/// Turns an output that holds the bits of I32 elements into their values. Leaves an f32 one alone.
void make_comparable(const kit::Value& value, std::vector<float>& output);

/// Runs a model through the references, with the error model beside them.
class Oracle final : private kit::ReferenceBackend {
 public:
  Oracle(const kit::Model& model, const kit::Limits& limits, kit::Weights& weights);

  void reserve_state(const kit::StateSize& size);
  std::vector<Expected> answer(const kit::Step& step);

 private:
  bool run(const kit::Call& call) override;

  const kit::Model& model_;
  AttentionErrors attention_;
  RecurrenceErrors recurrence_;
  std::vector<Variances> variances_;  // for each value of the running program; empty for none
  std::unique_ptr<kit::Executor> executor_;
};

}  // namespace engine::conformance
