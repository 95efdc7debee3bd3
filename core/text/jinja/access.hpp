#pragma once

#include "core/text/jinja/value.hpp"

// Reading the parts of a value. A missing part is undefined; a part of an undefined value is an error.
namespace engine::jinja {

/// `object.name`, which prefers a method to an item.
Value get_attribute(const Value& object, const Value& name);

/// `object[key]`, which prefers an item to a method.
Value get_item(const Value& object, const Value& key);

/// `object[start:stop:step]`
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

size_t length(const Value& value);

/// What a loop over the value would visit.
Values iterate(const Value& value);

/// A dict's keys and values, as tuples.
Values pairs(const Dict& dict);

}  // namespace engine::jinja
