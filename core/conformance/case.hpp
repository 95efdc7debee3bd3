#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/conformance/conformance.hpp"
#include "core/conformance/generator.hpp"

namespace engine::conformance {

/// Thrown to end a case early.
struct Stop {
  Status status;
  std::string message;
};

/// What a running case works with.
struct Session {
  const Target& target;
  bool strict;
  Generator generator;
};

struct Case {
  std::string name;
  std::function<void(Session&)> run;
};

using Cases = std::vector<Case>;

void add_op_cases(Cases& cases);
void add_projection_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_expert_cases(Cases& cases);
void add_recurrent_cases(Cases& cases);
void add_layer_cases(Cases& cases);
void add_model_cases(Cases& cases);
void add_sampling_cases(Cases& cases);
void add_rule_cases(Cases& cases);

}  // namespace engine::conformance
