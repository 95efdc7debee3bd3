#pragma once

#include <memory>
#include <string>

#include "core/grammar/budget.hpp"
#include "core/grammar/grammar.hpp"
#include "core/json/value.hpp"

namespace engine::grammar {

/// How values are written. As it stands it is JSON; some models write the arguments of a tool call otherwise.
struct Notation {
  std::string quote = "\"";
  /// If set, strings have no escapes, and this marker must not be in them.
  std::string string_terminator = {};
  std::string object_begin = "{";
  std::string key_begin = "\"";
  std::string key_end = "\":";
  std::string member_end = {};
  std::string member_separator = ",";
  std::string object_end = "}";
  bool has_spaces = true;
  bool sorts_keys = false;
  /// That of members and items, if it is another.
  std::shared_ptr<const Notation> inner = {};
};

/// A rule whose every match is valid under a JSON Schema. docs/structured-output.md says which valid values it leaves
/// out. Throws bad_input, naming the keyword and its place, if there is one that it cannot enforce.
Rule schema_rule(Grammar& grammar, Budget& budget, const JsonValue& schema, const Notation& notation = {},
                 bool objects_only = false);

}  // namespace engine::grammar
