#pragma once

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

/// Of a real number that is printed with a given precision, which takes long arithmetic.
inline constexpr uint64_t steps_for_a_digit = 8;

/// `pattern % values`, with %s, %r, %d, %x and %f. Numbers take a width, padded with zeros or spaces, and a precision.
Text interpolate_percent(const Text& pattern, const Value& values);

/// `pattern.format(...)`, with {}, {0} and {name}.
Text interpolate_braces(const Text& pattern, const Arguments& arguments);

}  // namespace engine::jinja
