#pragma once

#include <limits>

#include "core/grammar/grammar.hpp"

namespace engine::grammar {

/// Both ends are allowed.
struct NumberRange {
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
};

/// JSON numbers within the range. If that has an end, they have no exponent and no more digits than a double holds.
Rule number(Grammar& grammar, const NumberRange& range, bool integers_only);

}  // namespace engine::grammar
