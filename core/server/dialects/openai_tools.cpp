#include "core/server/dialects/openai_tools.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/server/dialects/fields.hpp"

namespace engine::server {
namespace {

using Kind = JsonValue::Kind;
using Mode = chat::ToolChoice::Mode;

constexpr size_t max_entries = 8 * chat::max_tools;  // with those that are left out or repeated

constexpr ToolType types[] = {
    {"function", "function_call", "function_call_output", "arguments", "function_call_arguments"},
    {"custom", "custom_tool_call", "custom_tool_call_output", "input", "custom_tool_call_input"},
    {"tool_search", "tool_search_call", "tool_search_output", "arguments"},
    {"shell", "shell_call", "shell_call_output", "action", "", "Runs shell commands, one after another.",
     R"({"type": "object", "required": ["commands"], "properties": {
         "commands": {"type": "array", "items": {"type": "string"}}, "timeout_ms": {"type": "integer"}}})"},
    {"local_shell", "local_shell_call", "local_shell_call_output", "action", "",
     "Runs a program. The command lists it and its arguments.",
     R"({"type": "object", "required": ["type", "command", "env"], "properties": {
         "type": {"type": "string", "const": "exec"}, "command": {"type": "array", "items": {"type": "string"}},
         "env": {"type": "object", "additionalProperties": {"type": "string"}},
         "working_directory": {"type": "string"}, "timeout_ms": {"type": "integer"}}})"},
    {"apply_patch", "apply_patch_call", "apply_patch_call_output", "operation", "",
     "Creates, changes or deletes a file. Each line of the diff starts with + if it is added, - if it is removed, or a "
     "space if it is context. When changing a file, put a line of @@ before each change. Deleting needs no lines.",
     R"({"type": "object", "required": ["type", "path", "diff"], "properties": {
         "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
         "path": {"type": "string"}, "diff": {"type": "string"}}})"}};

const ToolType* find_type(std::string_view ToolType::* column, std::string_view value) {
  const ToolType* type = std::ranges::find(types, value, column);
  return type == std::end(types) ? nullptr : type;
}

bool is_named_by_client(const ToolType& type) { return !type.stream.empty(); }

// The Chat API wraps it in a member that is named for the type.
JsonValue definition_of(const JsonValue& json, std::string_view type) {
  return json[type].is(Kind::object) ? json[type] : json;
}

std::string own_name(const ToolType& type, const JsonValue& definition) {
  return is_named_by_client(type) ? definition["name"].string() : std::string(type.name);
}

// A tool with no namespace is in "functions", so naming that one changes nothing.
std::string full_name(const std::string& name_space, const std::string& name) {
  if (name_space.empty() || name_space == "functions") return name;
  return name_space + (name_space.ends_with("__") ? "" : "__") + name;
}

chat::Tool as_function(const ToolType& type, const JsonValue& definition) {
  // The client would not understand other arguments.
  if (!type.parameters.empty()) return {{}, std::string(type.description), JsonValue::try_parse(type.parameters), true};
  chat::Tool tool{.description = definition["description"].string_or("")};
  if (type.name != "custom") {
    tool.parameters = definition["parameters"];
    tool.strict = definition["strict"].boolean_or(false);
    return tool;
  }
  tool.parameters = JsonValue::try_parse(R"({"type": "object", "required": ["input"], "properties": {
      "input": {"type": "string", "description": "All of the tool's free-form input"}}})");
  if (definition["format"]["type"] == "grammar") {
    const JsonValue grammar = definition_of(definition["format"], "grammar");
    tool.description += format("\n\nThe input must match this {} grammar:\n{}", grammar["syntax"].string(),
                               grammar["definition"].string());
  }
  return tool;
}

// A model may call the one argument something else. Whatever else it writes, the tool is best placed to complain.
std::string free_form_input(const std::string& arguments) {
  const JsonValue object = JsonValue::try_parse(arguments);
  const std::vector<JsonValue> members = object.members();
  const JsonValue input = members.size() == 1 ? members[0] : object["input"];
  return input.is(Kind::string) ? input.string() : arguments;
}

chat::ToolCall read_call(const ToolType& type, const JsonValue& definition, const JsonValue& id) {
  const JsonValue payload = definition[type.payload];
  return {id.string(), full_name(definition["namespace"].string_or(""), own_name(type, definition)),
          type.name == "custom" ? Json::object().set("input", payload.string()).text() : read_arguments(payload)};
}

std::string read_result_item(const ToolType& type, const JsonValue& item) {
  if (type.name == "shell") return item["output"].json().text();
  if (type.name == "apply_patch") return item["status"].string() + "\n" + item["output"].string_or("");
  if (type.name != "tool_search") return read_result(item["output"]);
  std::vector<std::string> names;
  for (const JsonValue& tool : item["tools"].items()) names.push_back(tool["name"].string_or(tool["type"].string()));
  return names.empty() ? "No tools were found." : "Now among your tools: " + join(names);
}

Mode read_mode(const JsonValue& mode) {
  if (mode == "none") return Mode::none;
  if (mode == "required") return Mode::required;
  if (mode && mode != "auto") mode.reject("must be auto, none, required, or a tool");
  return Mode::automatic;
}

}  // namespace

OpenAiTools::OpenAiTools(const JsonValue& body, Api api, chat::Request& request) : api_(api) {
  offer(body["tools"], {}, false, request.tools);
  if (api == Api::responses && body["input"].is(Kind::array)) {
    for (const JsonValue& item : body["input"].items()) offer(item["tools"], {}, true, request.tools);
  }
  request.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
  read_choice(body["tool_choice"], request.tool_choice);
}

void OpenAiTools::offer(const JsonValue& list, const JsonValue& group, bool may_repeat,
                        std::vector<chat::Tool>& tools) {
  const std::string name_space = group ? group["name"].string() : "";
  if (name_space.size() > chat::max_tool_name_bytes) group["name"].reject("is too long");
  std::string introduction = group["description"].string_or("");
  for (const JsonValue& entry : list.items()) {
    if (++entries_ > max_entries) entry.reject(format("is one of over {} tools", chat::max_tools));
    if (entry["type"].string() == "namespace" && api_ == Api::responses && !group) {
      offer(entry["tools"], entry, may_repeat, tools);
      continue;
    }
    const ToolType* type = find_type(&ToolType::name, entry["type"].string());
    if (type == nullptr || (api_ == Api::chat && !is_named_by_client(*type)) ||
        (type->name == "tool_search" && entry["execution"] != "client") ||
        (type->name == "shell" && entry["environment"] && entry["environment"]["type"] != "local")) {
      leave_out_hosted_tool(entry);
      continue;
    }
    const JsonValue definition = definition_of(entry, type->name);
    const Origin origin{type, own_name(*type, definition), name_space};
    const auto [known, is_new] = origins_.try_emplace(full_name(name_space, origin.name), origin);
    if (!is_new && may_repeat) continue;
    chat::Tool& tool = tools.emplace_back(as_function(*type, definition));
    tool.name = known->first;
    if (!introduction.empty()) tool.description += format("\n\nOn all tools of {}: {}", name_space, introduction);
    introduction.clear();
  }
}

void OpenAiTools::read_choice(const JsonValue& choice, chat::ToolChoice& target) const {
  if (!choice.is(Kind::object)) {
    target.mode = read_mode(choice);
  } else if (choice["type"] == "allowed_tools") {
    const JsonValue allowed = definition_of(choice, "allowed_tools");
    const std::vector<JsonValue> entries = allowed["tools"].items();
    if (entries.size() > chat::max_tools) allowed["tools"].reject(format("has over {} tools", chat::max_tools));
    for (const JsonValue& entry : entries) add_names(entry, target.names);
    target.mode = target.names.empty() ? Mode::none : read_mode(allowed["mode"]);
  } else {
    target = {.mode = Mode::required, .parallel = false};
    add_names(choice, target.names);
    if (target.names.empty()) choice.reject("names a tool that this server cannot run");
  }
}

// A name that is not among the tools is left for the preparer to refuse.
void OpenAiTools::add_names(const JsonValue& choice, std::vector<std::string>& names) const {
  const std::string type = choice["type"].string_or("function");
  const JsonValue definition = definition_of(choice, type);
  if (const ToolType* known = find_type(&ToolType::name, type)) {
    names.push_back(full_name(definition["namespace"].string_or(""), own_name(*known, definition)));
  } else if (type == "namespace") {
    const std::string& wanted = definition["name"].string();
    for (const auto& [name, origin] : origins_) {
      if (origin.name_space == wanted && names.size() < max_entries) names.push_back(name);
    }
  }
}

ClientCall OpenAiTools::for_client(const chat::ToolCall& call) const {
  const auto& [type, name, name_space] = origins_.at(call.name);
  const Json payload = type->name == "custom"     ? Json(free_form_input(call.arguments))
                       : type->name == "function" ? Json(call.arguments)
                                                  : Json::verbatim(call.arguments);
  return {*type, name, name_space, payload};
}

chat::ToolCall read_chat_call(const JsonValue& call) {
  const ToolType* type = find_type(&ToolType::name, call["type"].string_or("function"));
  if (type == nullptr || !is_named_by_client(*type)) call["type"].reject("must be function or custom");
  return read_call(*type, call[type->name], call["id"]);
}

std::optional<chat::Message> read_tool_item(const JsonValue& item) {
  const JsonValue id = item[item["call_id"] || !item["id"] ? "call_id" : "id"];
  if (const ToolType* type = find_type(&ToolType::call_item, item["type"].string())) {
    return chat::Message{.role = chat::Role::assistant, .calls = {read_call(*type, item, id)}};
  }
  if (const ToolType* type = find_type(&ToolType::result_item, item["type"].string())) {
    return chat::Message{.role = chat::Role::tool, .content = read_result_item(*type, item), .call_id = id.string()};
  }
  return {};
}

}  // namespace engine::server
