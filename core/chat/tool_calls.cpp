#include "core/chat/tool_calls.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/grammar/constraints.hpp"

namespace engine::chat {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t max_depth = 64;

/// Anything unexpected is bad input, which parse_tool_calls catches.
class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool take(std::string_view marker) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(white_space), rest_.size()));
    if (!rest_.starts_with(marker)) return false;
    rest_.remove_prefix(marker.size());
    return true;
  }

  void expect(std::string_view marker) {
    if (!take(marker)) bad_input("a marker is missing");
  }

  /// Leaves the marker out of the result, and moves past it.
  std::string_view until(std::string_view marker) {
    const std::string_view text = advance(rest_.find(marker));
    rest_.remove_prefix(marker.size());
    return text;
  }

  std::string_view until_any(std::string_view characters) { return advance(rest_.find_first_of(characters)); }

  /// A JSON object, which may hold any marker in its strings.
  JsonValue object() {
    if (!trimmed(rest_).starts_with('{')) bad_input("an object is missing");
    return JsonValue::parse(spelled_out(advance(size_of_container())), "the call");
  }

  /// The same, or an array, with the marker after it. Absent, and nothing is taken, unless it has one of the types.
  JsonValue take_container(std::string_view marker, unsigned types) {
    const size_t size = size_of_container();
    if (size > rest_.size()) return {};
    Reader after(rest_.substr(size));
    JsonValue value = after.take(marker) ? JsonValue::try_parse(spelled_out(rest_.substr(0, size))) : JsonValue();
    if (!value || (grammar::type_of(value) & types) == 0) return {};
    *this = after;
    return value;
  }

  bool at_end() const { return trimmed(rest_).empty(); }

 private:
  // Up to the bracket that closes the first one; past the end if a tag, or the end, comes before that.
  size_t size_of_container() const {
    bool in_string = false;
    size_t depth = 0;
    for (size_t index = 0; index < rest_.size(); ++index) {
      const char character = rest_[index];
      if (character == '\\') ++index;
      if (character == '"') in_string = !in_string;
      if (in_string) continue;
      if (character == '<') break;
      if (character == '{' || character == '[') ++depth;
      if ((character == '}' || character == ']') && depth-- <= 1) return index + 1;
    }
    return std::string_view::npos;
  }

  std::string_view advance(size_t size) {
    if (size > rest_.size()) bad_input("a marker is missing");
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return text;
  }

  std::string_view rest_;
};

ToolCall call_of(std::string_view name, const JsonValue& arguments) {
  // Some models put the object in a string, as they have seen it in OpenAI's API.
  const JsonValue object = arguments.is(Kind::string) ? JsonValue::parse(arguments.string(), "the call") : arguments;
  if (object && !object.is(Kind::object)) object.reject("must be an object");
  return {.name = std::string(trimmed(name)), .arguments = object ? object.json().text() : "{}"};
}

ToolCall call_of(const JsonValue& call, bool needs_arguments = false) {
  const JsonValue arguments = call["arguments"] ? call["arguments"] : call["parameters"];
  if (needs_arguments && !arguments) arguments.reject("is required");
  return call_of(call["name"].string(), arguments);
}

// Alternatives that are nested deeper are left to allow anything.
void add_cases(grammar::Constraints constraints, std::vector<grammar::Constraints>& cases, size_t depth = 0) {
  if (constraints.alternatives.empty() || depth > 2) return cases.push_back(std::move(constraints));
  for (const JsonValue& alternative : constraints.alternatives.back().items()) {
    add_cases(constraints.choosing(alternative), cases, depth + 1);
  }
}

ParameterTypes types_in(const JsonValue& root, grammar::Budget& budget) {
  const auto cases_of = [&](const std::vector<JsonValue>& schemas) {
    auto constraints = grammar::Constraints::overlooking_unenforceable(root, budget);
    for (const JsonValue& schema : schemas) constraints.add(schema);
    std::vector<grammar::Constraints> cases;
    add_cases(std::move(constraints), cases);
    return cases;
  };
  const auto add_types = [&](const std::vector<JsonValue>& schemas, unsigned& types) {
    try {
      for (const grammar::Constraints& each : cases_of(schemas)) types |= each.types;
    } catch (const Error&) {
      budget.spend(100);  // for the exception, and to stop here if that was the cause
      types = grammar::any_type;
    }
  };
  ParameterTypes types;
  for (const grammar::Constraints& object : cases_of({root})) {
    add_types(object.of_other_properties(), types.others);
    for (const std::string_view name : object.properties) {
      add_types(object.of_property(name), types.declared[std::string(name)]);
    }
  }
  return types;
}

// Values have no quotes, so only the schema tells 42 from "42".
Json xml_value(std::string_view text, unsigned types) {
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  const std::string_view word = trimmed(text);
  const JsonValue value = JsonValue::try_parse(word == "True"    ? "true"
                                               : word == "False" ? "false"
                                               : word == "None"  ? "null"
                                                                 : word);
  if (value.is(Kind::absent) || value.is(Kind::string)) return text;
  const bool fits = (grammar::type_of(value) & types) != 0;
  return fits || (types & grammar::string_type) == 0 ? value.json() : Json(text);
}

ToolCall xml_call(Reader& reader, const OutputShape& shape) {
  reader.expect("<function=");
  const std::string name(trimmed(reader.until(">")));
  const auto tool = std::ranges::find(shape.tools, name, &Tool::name);
  if (tool == shape.tools.end()) bad_input("there is no such tool");
  const auto& [declared, others] = shape.parameter_types.at(tool - shape.tools.begin());
  Json arguments = Json::object();
  while (reader.take("<parameter=")) {
    const std::string_view key = reader.until(">");
    const unsigned types = declared.contains(key) ? declared.find(key)->second : others;
    constexpr std::string_view end = "</parameter>";
    const JsonValue container = reader.take_container(end, types);
    arguments.set(key, container ? container.json() : xml_value(spelled_out(reader.until(end)), types));
  }
  reader.expect("</function>");
  return call_of(name, JsonValue::parse(arguments.text(), "the call"));
}

Json gemma_value(Reader& reader, const std::string& quote, size_t depth) {
  if (depth > max_depth) bad_input("the call is nested too deeply");
  if (reader.take(quote)) return spelled_out(reader.until(quote));
  const bool is_array = reader.take("[");
  if (!is_array && !reader.take("{")) return JsonValue::parse(reader.until_any(",]}"), "the value").json();
  Json container = is_array ? Json::array() : Json::object();
  const std::string_view end = is_array ? "]" : "}";
  if (reader.take(end)) return container;
  do {
    if (is_array) {
      container.add(gemma_value(reader, quote, depth + 1));
    } else {
      const std::string_view key = reader.take(quote) ? reader.until(quote) : trimmed(reader.until_any(":"));
      reader.expect(":");
      container.set(key, gemma_value(reader, quote, depth + 1));
    }
  } while (reader.take(","));
  reader.expect(end);
  return container;
}

ToolCall mistral_call(Reader& reader, const Format& format) {
  const std::string_view head = reader.until(format.marker("[ARGS]"));
  return call_of(head.substr(0, head.find(format.marker("[CALL_ID]"))), reader.object());
}

// What stands between one pair of markers.
void read_calls(Reader& reader, const OutputShape& shape, std::vector<ToolCall>& calls) {
  const Format& format = shape.format;
  if (format.tools == ToolSyntax::qwen_xml) {
    calls.push_back(xml_call(reader, shape));
  } else if (format.tools == ToolSyntax::gemma) {
    reader.expect("call:");
    const std::string_view name = reader.until_any("{");
    calls.push_back(
        call_of(name, JsonValue::parse(gemma_value(reader, format.marker("<|\"|>"), 0).text(), "the call")));
  } else if (format.tools == ToolSyntax::mistral_list) {
    reader.expect("[");
    do {
      calls.push_back(call_of(reader.object()));
    } while (reader.take(","));
    reader.expect("]");
  } else if (format.tools == ToolSyntax::mistral_named) {
    calls.push_back(mistral_call(reader, format));
  } else if (format.tools == ToolSyntax::llama) {
    // With no marker, only the arguments tell a call from an answer that happens to have a name.
    calls.push_back(call_of(reader.object(), true));
    reader.take(";");
  } else if (format.is_harmony()) {
    const std::string_view name = reader.until(" ");
    calls.push_back(call_of(name, reader.object()));
  } else {
    calls.push_back(call_of(reader.object()));
  }
}

}  // namespace

std::vector<ParameterTypes> parameter_types(std::span<const Tool> tools) {
  grammar::Budget budget;
  std::vector<ParameterTypes> all;
  for (const Tool& tool : tools) {
    const ParameterTypes unknown{.others = grammar::any_type};
    try {
      all.push_back(tool.parameters ? types_in(tool.parameters, budget) : unknown);
    } catch (const Error&) {
      all.push_back(unknown);
    }
  }
  return all;
}

std::vector<ToolCall> parse_tool_calls(const OutputShape& shape, std::string_view text) {
  try {
    Reader reader(text);
    std::vector<ToolCall> calls;
    do {
      reader.take(shape.format.call_begin);
      read_calls(reader, shape, calls);
      reader.take(shape.format.call_end);
    } while (!reader.at_end() && !shape.format.is_harmony());
    const auto is_known = [&](const ToolCall& call) {
      return std::ranges::find(shape.tools, call.name, &Tool::name) != shape.tools.end();
    };
    if (reader.at_end() && std::ranges::all_of(calls, is_known)) return calls;
    return {};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace engine::chat
