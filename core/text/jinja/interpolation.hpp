#pragma once

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

/// `pattern % values`, with %s, %r, %d, %x and %f. Numbers take a width, padded with zeros or spaces, and a precision.
Text interpolate_percent(const Text& pattern, const Value& values);

/// `pattern.format(...)`, with {}, {0} and {name}.
Text interpolate_braces(const Text& pattern, const Arguments& arguments);

}  // namespace engine::jinja
