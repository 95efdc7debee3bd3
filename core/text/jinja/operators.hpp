#pragma once

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// Python's meaning of `left OPERATOR right`, but that an integer beyond 64 bits is an error.
Value operate(Operator operation, const Value& left, const Value& right);

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

}  // namespace engine::jinja
