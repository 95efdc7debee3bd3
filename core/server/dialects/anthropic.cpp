// /v1/messages
#include <algorithm>

#include "core/base/format.hpp"
#include "core/server/dialects/block_writer.hpp"
#include "core/server/dialects/fields.hpp"

namespace engine::server {
namespace {

using chat::Piece;
using Kind = JsonValue::Kind;

// Clients insist on one, and send it back. There is nothing for it to prove here.
constexpr const char* signature = "unsigned";

Json typed(std::string_view type) { return Json::object().set("type", type); }

Json block_json(const Piece& piece, bool filled) {
  const std::string_view text = filled ? std::string_view(piece.text) : "";
  if (piece.kind == Piece::Kind::answer) return typed("text").set("text", text);
  if (piece.kind == Piece::Kind::reasoning) {
    return typed("thinking").set("thinking", text).set("signature", filled ? signature : "");
  }
  const Json input = filled ? Json::verbatim(piece.call.arguments) : Json::object();
  return typed("tool_use").set("id", piece.call.id).set("name", piece.call.name).set("input", input);
}

Json usage_json(const chat::Usage& usage) {
  return Json::object()
      .set("input_tokens", usage.prompt_tokens - usage.cached_tokens)
      .set("cache_read_input_tokens", usage.cached_tokens)
      .set("cache_creation_input_tokens", 0)
      .set("output_tokens", usage.generated_tokens);
}

Json with_stop(Json json, const chat::Output& output) {
  constexpr const char* reasons[] = {"end_turn", "stop_sequence", "tool_use", "max_tokens"};
  return json.set("stop_reason", output.finish ? Json(reasons[static_cast<size_t>(*output.finish)]) : Json())
      .set("stop_sequence", output.stop_string.empty() ? Json() : Json(output.stop_string));
}

class MessageWriter : public BlockWriter {
 public:
  explicit MessageWriter(std::string model) : model_(std::move(model)) {}

  Json whole(const chat::Reply& reply) override { return message(reply.choices[0], reply.usage); }
  std::string failure_events(const Refusal& refusal) override { return event("error", anthropic_error(refusal)); }

 private:
  Json message(const chat::Output& output, const chat::Usage& usage) const {
    Json content = Json::array();
    for (const Piece& piece : output.pieces) content.add(block_json(piece, true));
    Json json = typed("message").set("id", id_).set("role", "assistant").set("model", model_).set("content", content);
    return with_stop(json.set("usage", usage_json(usage)), output);
  }

  static std::string delta(size_t index, const Json& json) {
    return event("content_block_delta", typed("content_block_delta").set("index", index).set("delta", json));
  }

  std::string begin(const chat::Reply& reply) override {
    return event("message_start", typed("message_start").set("message", message({}, reply.usage)));
  }

  std::string open(size_t index, const Piece& first) override {
    return event("content_block_start",
                 typed("content_block_start").set("index", index).set("content_block", block_json(first, false)));
  }

  std::string fill(size_t index, const Piece& piece, const chat::Reply& /*reply*/) override {
    if (piece.kind == Piece::Kind::answer) return delta(index, typed("text_delta").set("text", piece.text));
    if (piece.kind == Piece::Kind::reasoning) return delta(index, typed("thinking_delta").set("thinking", piece.text));
    return delta(index, typed("input_json_delta").set("partial_json", piece.call.arguments));
  }

  std::string close(size_t index, const chat::Reply& reply) override {
    const bool is_signed = reply.choices[0].pieces[index].kind == Piece::Kind::reasoning;
    return (is_signed ? delta(index, typed("signature_delta").set("signature", signature)) : "") +
           event("content_block_stop", typed("content_block_stop").set("index", index));
  }

  std::string end(const chat::Reply& reply) override {
    const Json stop = with_stop(Json::object(), reply.choices[0]);
    return event("message_delta", typed("message_delta").set("delta", stop).set("usage", usage_json(reply.usage))) +
           event("message_stop", typed("message_stop"));
  }

  std::string model_;
  std::string id_ = "msg_" + chat::random_id(24);
};

std::string read_system(const JsonValue& system) {
  if (!system.is(Kind::array)) return read_text(system);
  std::vector<std::string> texts;
  for (const JsonValue& block : system.items()) {
    // Claude Code starts with a line that is not for the model and differs each time, which would defeat the cache.
    const std::string& text = block["text"].string();
    if (!text.starts_with("x-anthropic-billing-header:")) texts.push_back(text);
  }
  return join(texts, "\n");
}

// The results of tools are blocks of a user's message here, and messages of their own everywhere else.
void read_message(const JsonValue& json, std::vector<chat::Message>& messages) {
  chat::Message message{read_role(json["role"])};
  const JsonValue content = json["content"];
  if (message.role == chat::Role::tool) json["role"].reject("must be user or assistant");
  std::vector<std::string> texts;
  if (!content.is(Kind::array)) texts.push_back(content.string());
  bool has_results = false;
  for (const JsonValue& block : content.is(Kind::array) ? content.items() : std::vector<JsonValue>()) {
    const std::string& type = block["type"].string();
    if (type == "text") {
      texts.push_back(block["text"].string());
    } else if (type == "thinking" && message.role == chat::Role::assistant) {
      message.reasoning += block["thinking"].string();
    } else if (type == "tool_use" && message.role == chat::Role::assistant) {
      message.calls.push_back({block["id"].string(), block["name"].string(), read_arguments(block["input"])});
    } else if (type == "tool_result") {
      const std::string text = (block["is_error"].boolean_or(false) ? "Error: " : "") + read_result(block["content"]);
      messages.push_back({.role = chat::Role::tool, .content = text, .call_id = block["tool_use_id"].string()});
      has_results = true;
    } else if (type != "redacted_thinking") {
      block.reject(format("is of type '{:.40}', but this server takes only text and tools there", type));
    }
  }
  message.content = join(texts, "\n");
  if (!texts.empty() || !has_results) messages.push_back(std::move(message));
}

// Tools that the client runs but does not describe, since Anthropic's models know them. A date ends their type.
struct KnownTool {
  std::string_view type;
  std::string_view description;
  std::string_view parameters;
};

constexpr KnownTool known_tools[] = {
    {"bash_", "Runs a command in a shell that keeps its state, or starts that shell anew.",
     R"({"type": "object", "properties": {"command": {"type": "string"}, "restart": {"type": "boolean"}}})"},
    {"text_editor_",
     "Works on files. view shows a folder, a file, or the lines of view_range. create writes file_text. str_replace "
     "puts new_str in place of old_str, which must occur once. insert puts insert_text after line insert_line.",
     R"({"type": "object", "required": ["command", "path"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]}, "path": {"type": "string"},
         "view_range": {"type": "array", "items": {"type": "integer"}}, "file_text": {"type": "string"},
         "old_str": {"type": "string"}, "new_str": {"type": "string"},
         "insert_line": {"type": "integer"}, "insert_text": {"type": "string"}}})"}};

void read_tool(const JsonValue& tool, std::vector<chat::Tool>& tools) {
  const std::string type = tool["type"].string_or("custom");
  const KnownTool* known =
      std::ranges::find_if(known_tools, [&](const KnownTool& each) { return type.starts_with(each.type); });
  if (type == "custom") {
    tools.push_back({tool["name"].string(), tool["description"].string_or(""), tool["input_schema"],
                     tool["strict"].boolean_or(false)});
  } else if (known != std::end(known_tools)) {
    tools.push_back({tool["name"].string(), std::string(known->description), JsonValue::try_parse(known->parameters),
                     tool["strict"].boolean_or(false)});
  } else {
    leave_out_hosted_tool(tool);
  }
}

void read_tools(const JsonValue& body, chat::Request& request) {
  const std::vector<JsonValue> tools = body["tools"].items();
  if (tools.size() > chat::max_tools) body["tools"].reject(format("has over {} tools", chat::max_tools));
  for (const JsonValue& tool : tools) read_tool(tool, request.tools);
  const JsonValue choice = body["tool_choice"];
  const std::string type = choice ? choice["type"].string() : "auto";
  request.tool_choice.parallel = !choice["disable_parallel_tool_use"].boolean_or(type == "tool");
  if (type == "tool") request.tool_choice.names = {choice["name"].string()};
  if (type == "tool" || type == "any") {
    request.tool_choice.mode = chat::ToolChoice::Mode::required;
  } else if (type == "none") {
    request.tool_choice.mode = chat::ToolChoice::Mode::none;
  } else if (type != "auto") {
    choice["type"].reject("must be auto, any, tool or none");
  }
}

}  // namespace

Translation anthropic_message(const JsonValue& body, const std::string& model) {
  refuse_fields(body, {"mcp_servers", "container"});
  chat::Request request = read_settings(body);
  if (body["system"]) request.messages.push_back({chat::Role::system, read_system(body["system"])});
  if (body["messages"].items().empty()) body["messages"].reject("must be a list with at least one message");
  for (const JsonValue& message : body["messages"].items()) read_message(message, request.messages);
  request.continues_last_message = request.messages.back().role == chat::Role::assistant;
  read_tools(body, request);
  read_reasoning_effort(body["output_config"]["effort"], request);
  request.thinking = body["thinking"] && body["thinking"]["type"].string() != "disabled";
  request.schema = read_format(body["output_format"] ? body["output_format"] : body["output_config"]["format"]);
  return {std::move(request), std::make_unique<MessageWriter>(model)};
}

}  // namespace engine::server
