#include "core/library/request.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"
#include "core/library/boundary.hpp"
#include "core/setup/sampling_flags.hpp"

namespace engine::library {
namespace {

chat::Role read_role(const char* given) {
  using chat::Role;
  const std::string name = read_text(given, "a message's role");
  if (name == "system") return Role::system;
  if (name == "user") return Role::user;
  if (name == "assistant") return Role::assistant;
  if (name != "tool") bad_input("a message's role is system, user, assistant or tool, not '{:.100}'", name);
  return Role::tool;
}

JsonValue read_object(const std::string& text, std::string_view name) {
  JsonValue value = JsonValue::parse(text, name);
  if (!value.is(JsonValue::Kind::object)) value.reject("must be an object");
  return value;
}

chat::Message read_message(const EngineMessage& given) {
  chat::Message message{.role = read_role(given.role),
                        .content = read_optional_text(given.content, "a message's content"),
                        .reasoning = read_optional_text(given.reasoning, "a message's reasoning"),
                        .call_id = read_optional_text(given.call_id, "a message's call id")};
  for (const EngineToolCall& call : read_all<EngineToolCall>(given.calls)) {
    message.calls.push_back({read_optional_text(call.id, "a call's id"), read_text(call.name, "a call's name"),
                             read_text(call.arguments, "a call's arguments")});
    read_object(message.calls.back().arguments, "a call's arguments");
  }
  return message;
}

chat::Tool read_tool(const EngineTool& given) {
  return {read_text(given.name, "a tool's name"), read_optional_text(given.description, "a tool's description"),
          given.parameters != nullptr ? read_object(given.parameters, "a tool's parameters") : JsonValue()};
}

// "15=-2.5" takes 2.5 off the logit of token 15.
LogitBias read_logit_bias(const Flag& flag, const std::vector<std::string>& given) {
  LogitBias biases;
  for (const std::string& pair : given) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) bad_input("a logit_bias is TOKEN=BIAS, not '{:.100}'", pair);
    biases.emplace_back(flag.parse<Token>(pair.substr(0, equals)), flag.parse<float>(pair.substr(equals + 1)));
  }
  return biases;
}

void read_settings(const EngineArray* settings, chat::Request& request) {
  std::optional<std::string> schema, thinking, variables;
  std::string tool_choice = "auto";
  std::vector<std::string> biases;
  Flags flags;
  describe_sampling(flags, request.sampling);
  flags.add("--max-tokens", request.max_tokens, {}).range(1);
  flags.add("--stop", request.stop_strings, {});
  flags.add("--json-schema", schema, {});
  flags.add("--tool-choice", tool_choice, {}).choices({"auto", "none", "required"});
  flags.add("--thinking", thinking, {}).choices({"true", "false"});
  flags.add("--reasoning-effort", request.reasoning_effort, {});
  flags.add("--template-variables", variables, {});
  flags.add("--ignore-end-tokens", request.ignores_end_tokens, {});
  flags.add("--logprobs", request.logprobs, {}).range(0, ENGINE_MAX_TOP_LOGPROBS);
  const Flag& bias = flags.add("--logit-bias", biases, {});
  apply_settings(settings, flags);

  for (const std::string& stop : request.stop_strings) utf8::require_valid(stop, "a stop string");
  utf8::require_valid(request.reasoning_effort.value_or(""), "reasoning_effort");
  request.sampling.logit_bias = read_logit_bias(bias, biases);
  if (schema) request.schema = read_object(*schema, "json_schema");
  if (schema && !request.stop_strings.empty()) bad_input("json_schema and stop exclude each other");
  if (variables) request.template_variables = read_object(*variables, "template_variables");
  if (thinking) request.thinking = *thinking == "true";
  if (tool_choice == "none") request.tool_choice.mode = chat::ToolChoice::Mode::none;
  if (tool_choice == "required") request.tool_choice.mode = chat::ToolChoice::Mode::required;
}

}  // namespace

chat::Request read_request(const EngineRequest* foreign, const EngineArray* settings) {
  const EngineRequest given = read(foreign, "the request");
  const std::array prompts{given.messages.count > 0, given.text != nullptr, given.token_count > 0};
  if (std::ranges::count(prompts, true) != 1) bad_input("a request needs exactly one of messages, a text and tokens");
  if (given.tools.count > 0 && given.messages.count == 0) bad_input("tools need messages");

  chat::Request request;
  for (const EngineMessage& message : read_all<EngineMessage>(given.messages))
    request.messages.push_back(read_message(message));
  for (const EngineTool& tool : read_all<EngineTool>(given.tools)) request.tools.push_back(read_tool(tool));
  if (given.text != nullptr) request.text = read_text(given.text, "the text");
  if (given.token_count > 0)
    request.tokens.assign(&required(given.tokens, "the list of tokens"), given.tokens + given.token_count);
  read_settings(settings, request);
  return request;
}

}  // namespace engine::library
