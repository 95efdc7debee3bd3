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
    bool in_string = false;
    size_t depth = 0;
    for (size_t index = 0; index < rest_.size(); ++index) {
      const char character = rest_[index];
      if (character == '\\') ++index;
      if (character == '"') in_string = !in_string;
      if (!in_string && character == '{') ++depth;
      if (!in_string && character == '}' && --depth == 0) return JsonValue::parse(advance(index + 1), "the call");
    }
    bad_input("an object is not closed");
  }

  bool at_end() const { return trimmed(rest_).empty(); }

 private:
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

unsigned types_of(const grammar::Constraints& constraints, size_t depth = 0) {
  unsigned types = constraints.types;
  if (constraints.alternatives.empty() || depth > 2) return types;
  grammar::Constraints shared = constraints;
  shared.alternatives.pop_back();
  types = 0;
  for (const JsonValue& alternative : constraints.alternatives.back().items()) {
    grammar::Constraints each = shared;
    each.add(alternative);
    types |= types_of(each, depth + 1);
  }
  return types;
}

unsigned types_of_parameter(const Tool& tool, std::string_view name) {
  if (!tool.parameters) return grammar::any_type;
  try {
    grammar::Constraints object = grammar::Constraints::overlooking_unenforceable(tool.parameters);
    grammar::Constraints parameter = object;
    object.add(tool.parameters);
    for (const JsonValue& schema : object.of_property(std::string(name))) parameter.add(schema);
    return types_of(parameter);
  } catch (const Error&) {
    return grammar::any_type;  // a broken schema says nothing
  }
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

ToolCall xml_call(Reader& reader, std::span<const Tool> tools) {
  reader.expect("<function=");
  const std::string name(trimmed(reader.until(">")));
  const auto tool = std::ranges::find(tools, name, &Tool::name);
  if (tool == tools.end()) bad_input("there is no such tool");
  Json arguments = Json::object();
  while (reader.take("<parameter=")) {
    const std::string_view key = reader.until(">");
    arguments.set(key, xml_value(spelled_out(reader.until("</parameter>")), types_of_parameter(*tool, key)));
  }
  reader.expect("</function>");
  return {.name = name, .arguments = arguments.text()};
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

std::vector<ToolCall> read_calls(Reader& reader, const Format& format, std::span<const Tool> tools) {
  std::vector<ToolCall> calls;
  if (format.tools == ToolSyntax::qwen_xml) {
    calls.push_back(xml_call(reader, tools));
  } else if (format.tools == ToolSyntax::gemma) {
    reader.expect("call:");
    const std::string name(trimmed(reader.until_any("{")));
    calls.push_back({.name = name, .arguments = gemma_value(reader, format.marker("<|\"|>"), 0).text()});
  } else if (format.tools == ToolSyntax::mistral_list) {
    reader.expect("[");
    do {
      calls.push_back(call_of(reader.object()));
    } while (reader.take(","));
    reader.expect("]");
  } else if (format.tools == ToolSyntax::mistral_named) {
    do {
      calls.push_back(mistral_call(reader, format));
    } while (reader.take(format.call_begin));
  } else if (format.tools == ToolSyntax::llama) {
    // With no marker, only the arguments tell a call from an answer that happens to have a name.
    do {
      calls.push_back(call_of(reader.object(), true));
      reader.take(";");
    } while (!reader.at_end());
  } else if (format.is_harmony()) {
    const std::string_view name = reader.until(" ");
    calls.push_back(call_of(name, reader.object()));
  } else {
    calls.push_back(call_of(reader.object()));
  }
  return calls;
}

}  // namespace

std::vector<ToolCall> parse_tool_calls(const Format& format, std::span<const Tool> tools, std::string_view text) {
  try {
    Reader reader(text);
    std::vector<ToolCall> calls = read_calls(reader, format, tools);
    const auto is_known = [&](const ToolCall& call) { return std::ranges::count(tools, call.name, &Tool::name) > 0; };
    if (reader.at_end() && std::ranges::all_of(calls, is_known)) return calls;
    return {};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace engine::chat
