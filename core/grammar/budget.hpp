#pragma once

#include <cstddef>

#include "core/base/error.hpp"

namespace engine::grammar {

/// Bounds the work on one request's schemas, which references and alternatives can multiply without limit. A step is
/// about as much as looking at one JSON value.
class Budget {
 public:
  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > max_steps) bad_input("the schema is too complex: reading it takes over {} steps", max_steps);
  }

 private:
  static constexpr size_t max_steps = 5'000'000;

  size_t spent_ = 0;
};

}  // namespace engine::grammar
