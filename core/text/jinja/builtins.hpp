#pragma once

#include <span>
#include <string_view>

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin builtin;
};

/// Each of these gives null for an unknown name.
inline Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.builtin;
  }
  return nullptr;
}
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(const Value& object, std::string_view name);

/// Methods such as `append` and `pop` are found only when called, so that they hide no key of a dict.
Builtin find_mutating_method(const Value& object, std::string_view name);

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
Value apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

/// A function such as `range`, or undefined.
Value find_global(const Value& name);

}  // namespace engine::jinja
