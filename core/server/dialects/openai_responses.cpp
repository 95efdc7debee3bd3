// /v1/responses, without stored state.
#include <algorithm>
#include <utility>

#include "core/base/format.hpp"
#include "core/server/dialects/block_writer.hpp"
#include "core/server/dialects/fields.hpp"
#include "core/server/dialects/openai_tools.hpp"

namespace engine::server {
namespace {

using chat::Piece;
using Kind = JsonValue::Kind;

Json usage_json(const chat::Usage& usage) {
  return Json::object()
      .set("input_tokens", usage.prompt_tokens)
      .set("input_tokens_details",
           Json::object().set("cached_tokens", usage.cached_tokens).set("cache_write_tokens", 0))
      .set("output_tokens", usage.generated_tokens)
      .set("output_tokens_details", Json::object().set("reasoning_tokens", usage.reasoning_tokens))
      .set("total_tokens", usage.prompt_tokens + usage.generated_tokens);
}

// The request's own settings, which a response repeats.
Json settings_json(const JsonValue& body, const std::string& model) {
  Json json = Json::object().set("object", "response").set("created_at", unix_time()).set("model", model);
  for (const char* name :
       {"instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p"}) {
    json.set(name, body[name].json());
  }
  return json.set("store", false)
      .set("tools", body["tools"] ? body["tools"].json() : Json::array())
      .set("tool_choice", body["tool_choice"] ? body["tool_choice"].json() : "auto")
      .set("parallel_tool_calls", body["parallel_tool_calls"].boolean_or(true));
}

class ResponseWriter : public BlockWriter {
 public:
  ResponseWriter(Json settings, OpenAiTools tools) : settings_(std::move(settings)), tools_(std::move(tools)) {}

  Json whole(const chat::Reply& reply) override {
    Json output = Json::array();
    for (size_t index = 0; index < reply.choices[0].pieces.size(); ++index) output.add(finished_item(index, reply));
    return response(status_of(reply), output, usage_json(reply.usage));
  }

  std::string failure_events(const Refusal& refusal) override {
    const Json error = Json::object()
                           .set("code", refusal.status < 500 ? "invalid_prompt" : "server_error")
                           .set("message", refusal.message);
    const std::string opening = events_ == 0 ? begin({}) : "";
    return opening + numbered("failed", Json::object().set("response", response("failed", Json::array(), {}, error)));
  }

 private:
  static std::string_view status_of(const chat::Reply& reply) {
    return reply.choices[0].finish == chat::Finish::length ? "incomplete" : "completed";
  }

  static const char* stream_of(const Piece& piece) {
    return piece.kind == Piece::Kind::answer ? "output_text" : "reasoning_text";
  }

  static Json part(const Piece& piece, const std::vector<chat::TokenLogprob>& logprobs = {}) {
    Json json = Json::object().set("type", stream_of(piece)).set("text", piece.text);
    if (piece.kind == Piece::Kind::answer)
      json.set("annotations", Json::array()).set("logprobs", logprobs_json(logprobs));
    return json;
  }

  Json response(std::string_view status, const Json& output, const Json& usage, const Json& error = {}) const {
    Json json = settings_;
    return json.set("id", "resp_" + id_)
        .set("status", status)
        .set("error", error)
        .set("incomplete_details", status == "incomplete" ? Json::object().set("reason", "max_output_tokens") : Json())
        .set("output", output)
        .set("usage", usage);
  }

  std::string item_id(size_t index, const Piece& piece) const {
    constexpr const char* prefixes[] = {"rs", "msg", "fc"};
    return format("{}_{}{}", prefixes[static_cast<size_t>(piece.kind)], id_, index);
  }

  Json item(size_t index, const Piece& piece, std::string_view status, const Json& content) const {
    Json json = Json::object().set("id", item_id(index, piece)).set("status", status);
    if (piece.kind == Piece::Kind::answer)
      return json.set("type", "message").set("role", "assistant").set("content", content);
    if (piece.kind == Piece::Kind::reasoning) {
      return json.set("type", "reasoning").set("summary", Json::array()).set("content", content);
    }
    const auto [type, name, name_space, payload] = tools_.for_client(piece.call);
    json.set("type", type.call_item).set("call_id", piece.call.id);
    if (!type.stream.empty()) json.set("name", name);
    if (!name_space.empty()) json.set("namespace", name_space);
    if (type.name == "tool_search") json.set("execution", "client");
    return json.set(type.payload, status == "in_progress" && !type.stream.empty() ? "" : payload);
  }

  Json finished_item(size_t index, const chat::Reply& reply) const {
    const chat::Output& output = reply.choices[0];
    const Piece& piece = output.pieces[index];
    const bool is_last = index + 1 == output.pieces.size();
    const Json content = Json::array().add(is_last ? part(piece, output.logprobs) : part(piece));
    return item(index, piece, is_last && piece.kind != Piece::Kind::call ? status_of(reply) : "completed", content);
  }

  Json place(size_t index, const Piece& piece) const {
    Json json = Json::object().set("item_id", item_id(index, piece)).set("output_index", index);
    if (piece.kind != Piece::Kind::call) json.set("content_index", 0);
    return json;
  }

  std::string numbered(std::string_view name, Json data) {
    const std::string type = format("response.{}", name);
    return event(type, data.set("type", type).set("sequence_number", events_++));
  }

  std::string begin(const chat::Reply& /*reply*/) override {
    const Json data = Json::object().set("response", response("in_progress", Json::array(), {}));
    const std::string created = numbered("created", data);
    return created + numbered("in_progress", data);
  }

  std::string open(size_t index, const Piece& first) override {
    const Json empty = item(index, first, "in_progress", Json::array());
    std::string text = numbered("output_item.added", Json::object().set("output_index", index).set("item", empty));
    if (first.kind != Piece::Kind::call)
      text += numbered("content_part.added", place(index, first).set("part", part({first.kind})));
    return text;
  }

  // A call comes whole.
  std::string call_events(size_t index, const Piece& piece) {
    const auto [type, name, name_space, payload] = tools_.for_client(piece.call);
    if (type.stream.empty()) return "";
    const std::string delta = numbered(format("{}.delta", type.stream), place(index, piece).set("delta", payload));
    return delta +
           numbered(format("{}.done", type.stream), place(index, piece).set("name", name).set(type.payload, payload));
  }

  std::string fill(size_t index, const Piece& piece, const chat::Reply& reply) override {
    if (piece.kind == Piece::Kind::call) return call_events(index, piece);
    Json data = place(index, piece).set("delta", piece.text);
    if (piece.kind == Piece::Kind::answer) {
      const auto& all = reply.choices[0].logprobs;
      data.set("logprobs", logprobs_json({all.begin() + std::exchange(sent_logprobs_, std::ssize(all)), all.end()}));
    }
    return numbered(format("{}.delta", stream_of(piece)), data);
  }

  std::string close(size_t index, const chat::Reply& reply) override {
    const Piece& piece = reply.choices[0].pieces[index];
    std::string text;
    if (piece.kind != Piece::Kind::call) {
      Json data = place(index, piece).set("text", piece.text);
      if (piece.kind == Piece::Kind::answer) data.set("logprobs", Json::array());
      text = numbered(format("{}.done", stream_of(piece)), data);
      text += numbered("content_part.done", place(index, piece).set("part", part(piece)));
    }
    return text + numbered("output_item.done",
                           Json::object().set("output_index", index).set("item", finished_item(index, reply)));
  }

  std::string end(const chat::Reply& reply) override {
    return numbered(status_of(reply), Json::object().set("response", whole(reply)));
  }

  Json settings_;
  OpenAiTools tools_;
  std::string id_ = chat::random_id(24);
  size_t events_ = 0;
  ptrdiff_t sent_logprobs_ = 0;
};

// The items of one turn of the assistant become neighbouring messages, which the template's context joins.
void read_item(const JsonValue& item, std::vector<chat::Message>& messages) {
  const std::string type = item["type"].string_or("message");
  if (type == "message") {
    messages.push_back({read_role(item["role"]), read_text(item["content"])});
  } else if (type == "agent_message") {
    messages.push_back({chat::Role::user, read_result(item["content"])});
  } else if (type == "reasoning") {
    const std::string text = read_text(item[item["content"] ? "content" : "summary"]);
    messages.push_back({.role = chat::Role::assistant, .reasoning = text});
  } else if (std::optional<chat::Message> message = read_tool_item(item)) {
    messages.push_back(std::move(*message));
  } else if (type != "additional_tools" && type != "web_search_call") {  // which have nothing to say
    item.reject(format("is of type '{:.40}', which is not supported", type));
  }
}

}  // namespace

Translation openai_response(const JsonValue& body, const std::string& model) {
  refuse_fields(body, {"previous_response_id", "conversation", "prompt", "background"},
                ": this server stores nothing, so send the whole conversation as input");
  chat::Request request = read_settings(body);
  if (body["instructions"]) request.messages.push_back({chat::Role::system, body["instructions"].string()});
  if (body["input"].is(Kind::array)) {
    for (const JsonValue& item : body["input"].items()) read_item(item, request.messages);
  } else {
    request.messages.push_back({chat::Role::user, body["input"].string()});
  }
  OpenAiTools tools(body, OpenAiTools::Api::responses, request);
  read_reasoning_effort(body["reasoning"]["effort"], request);
  request.schema = read_format(body["text"]["format"]);
  const auto is_logprobs = [](const JsonValue& name) { return name == "message.output_text.logprobs"; };
  if (std::ranges::any_of(body["include"].items(), is_logprobs)) {
    request.logprobs = body["top_logprobs"] ? body["top_logprobs"].integer(0, max_top_logprobs) : 0;
  }
  return {std::move(request), std::make_unique<ResponseWriter>(settings_json(body, model), std::move(tools))};
}

}  // namespace engine::server
