#pragma once

#include <optional>

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

/// Python's `str`, as {{ value }} prints it.
void print(Text& output, const Value& value);
Text to_text(const Value& value);

/// Python's `repr`.
Text represent(const Value& value);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace engine::jinja
