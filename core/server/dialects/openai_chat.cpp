// /v1/chat/completions and /v1/completions, which differ only within a choice.
#include "core/base/utf8.hpp"
#include "core/server/dialects/dialect.hpp"
#include "core/server/dialects/fields.hpp"
#include "core/server/dialects/openai_tools.hpp"

namespace engine::server {
namespace {

using chat::Piece;
using Kind = JsonValue::Kind;

constexpr int64_t max_choices = 128;

Json finish_json(const chat::Output& output) {
  if (!output.finish) return {};
  return output.finish == chat::Finish::length       ? "length"
         : output.finish == chat::Finish::tool_calls ? "tool_calls"
                                                     : "stop";
}

class ChoicesWriter : public ReplyWriter {
 public:
  /// Only a chat has tools.
  ChoicesWriter(const JsonValue& body, const chat::Request& request, std::string model,
                std::optional<OpenAiTools> tools)
      : model_(std::move(model)),
        id_((tools ? "chatcmpl-" : "cmpl-") + chat::random_id(24)),
        is_chat_(tools.has_value()),
        tools_(std::move(tools)),
        has_logprobs_(request.logprobs.has_value()),
        streams_usage_(body["stream_options"]["include_usage"].boolean_or(false)),
        progress_(request.choices) {}

  Json whole(const chat::Reply& reply) override {
    Json choices = Json::array();
    for (size_t index = 0; index < reply.choices.size(); ++index)
      choices.add(choice(index, reply.choices[index], false));
    return with_usage(envelope(choices, false), reply.usage);
  }

  std::string events(const chat::Update& update, const chat::Reply& /*reply*/) override {
    const chat::Output& output = update.output;
    std::string text;
    if (!progress_[update.choice].has_begun || !output.pieces.empty() || !output.logprobs.empty() || output.finish) {
      text = event(envelope(Json::array().add(choice(update.choice, output, true)), true));
    }
    if (update.last && streams_usage_) text += event(with_usage(envelope(Json::array(), true), update.usage));
    return update.last ? text + "data: [DONE]\n\n" : text;
  }

  std::string failure_events(const Refusal& refusal) override { return event(openai_error(refusal)); }

 private:
  struct Progress {
    bool has_begun = false;
    size_t calls = 0;
    size_t characters = 0;
  };

  Json envelope(const Json& choices, bool is_chunk) const {
    const char* object = !is_chat_ ? "text_completion" : is_chunk ? "chat.completion.chunk" : "chat.completion";
    return Json::object()
        .set("id", id_)
        .set("object", object)
        .set("created", created_)
        .set("model", model_)
        .set("choices", choices);
  }

  static Json with_usage(Json envelope, const chat::Usage& usage) {
    const Json counts =
        Json::object()
            .set("prompt_tokens", usage.prompt_tokens)
            .set("completion_tokens", usage.generated_tokens)
            .set("total_tokens", usage.prompt_tokens + usage.generated_tokens)
            .set("prompt_tokens_details", Json::object().set("cached_tokens", usage.cached_tokens))
            .set("completion_tokens_details", Json::object().set("reasoning_tokens", usage.reasoning_tokens));
    return envelope.set("usage", counts).set("timings", timings_json(usage));
  }

  Json choice(size_t index, const chat::Output& output, bool is_chunk) {
    Progress& progress = progress_[index];
    Json json = Json::object().set("index", index);
    if (is_chat_) {
      json.set(is_chunk ? "delta" : "message", message(output, progress, is_chunk));
      json.set("logprobs", has_logprobs_ ? Json::object().set("content", logprobs_json(output.logprobs)) : Json());
    } else {
      json.set("text", text_of(output, Piece::Kind::answer));
      json.set("logprobs", has_logprobs_ ? logprob_columns(output, progress) : Json());
    }
    progress.has_begun = true;
    return json.set("finish_reason", finish_json(output));
  }

  Json message(const chat::Output& output, Progress& progress, bool is_chunk) const {
    std::vector<Json> calls;
    for (const Piece& piece : output.pieces) {
      if (piece.kind != Piece::Kind::call) continue;
      Json& call = calls.emplace_back(Json::object());
      if (is_chunk) call.set("index", progress.calls++);
      const ClientCall known = tools_->for_client(piece.call);
      call.set("id", piece.call.id).set("type", known.type.name);
      call.set(known.type.name, Json::object().set("name", known.name).set(known.type.payload, known.payload));
    }
    const std::string answer = text_of(output, Piece::Kind::answer);
    const std::string reasoning = text_of(output, Piece::Kind::reasoning);
    Json json = Json::object();
    if (!progress.has_begun) json.set("role", "assistant");
    if (!progress.has_begun || !answer.empty())
      json.set("content", answer.empty() && !calls.empty() ? Json() : Json(answer));
    if (!reasoning.empty()) json.set("reasoning_content", reasoning);
    if (!calls.empty()) json.set("tool_calls", calls);
    return json;
  }

  static Json logprob_columns(const chat::Output& output, Progress& progress) {
    Json tokens = Json::array();
    Json logprobs = Json::array();
    Json likeliest = Json::array();
    Json offsets = Json::array();
    for (const chat::TokenLogprob& token : output.logprobs) {
      Json others = Json::object();
      for (const chat::TokenLogprob& other : token.likeliest)
        others.set(other.bytes, std::max(other.logprob, -9999.0F));
      tokens.add(token.bytes);
      logprobs.add(token.logprob);
      likeliest.add(others);
      offsets.add(progress.characters);
      for (const char byte : token.bytes) progress.characters += utf8::is_continuation(byte) ? 0 : 1;
    }
    return Json::object()
        .set("tokens", tokens)
        .set("token_logprobs", logprobs)
        .set("top_logprobs", likeliest)
        .set("text_offset", offsets);
  }

  std::string model_;
  std::string id_;
  int64_t created_ = unix_time();
  bool is_chat_;
  std::optional<OpenAiTools> tools_;
  bool has_logprobs_;
  bool streams_usage_;
  std::vector<Progress> progress_;
};

chat::Message read_message(const JsonValue& json) {
  chat::Message message{read_role(json["role"])};
  message.content = message.role == chat::Role::tool ? read_result(json["content"]) : read_text(json["content"]);
  if (message.role == chat::Role::tool) message.call_id = json["tool_call_id"].string();
  if (message.role != chat::Role::assistant) {
    if (!json["content"]) json["content"].reject("is required");
    return message;
  }
  message.reasoning = json["reasoning_content"].string_or(json["reasoning"].string_or(""));
  for (const JsonValue& call : json["tool_calls"].items()) message.calls.push_back(read_chat_call(call));
  return message;
}

Translation complete(const JsonValue& body, chat::Request request, const std::string& model,
                     std::optional<OpenAiTools> tools) {
  if (body["n"]) request.choices = body["n"].integer(1, max_choices);
  request.schema = read_format(body["response_format"]);
  auto writer = std::make_unique<ChoicesWriter>(body, request, model, std::move(tools));
  return {std::move(request), std::move(writer)};
}

}  // namespace

Translation openai_chat(const JsonValue& body, const std::string& model) {
  refuse_fields(body, {"functions", "function_call"}, "; use tools");
  refuse_fields(body, {"audio", "web_search_options"});
  chat::Request request = read_settings(body);
  for (const JsonValue& message : body["messages"].items()) request.messages.push_back(read_message(message));
  if (request.messages.empty()) body["messages"].reject("must be a list with at least one message");
  request.continues_last_message = body["continue_final_message"].boolean_or(false);
  OpenAiTools tools(body, OpenAiTools::Api::chat, request);
  read_reasoning_effort(body["reasoning_effort"], request);
  const int64_t likeliest = body["top_logprobs"] ? body["top_logprobs"].integer(0, max_top_logprobs) : 0;
  if (body["logprobs"].boolean_or(likeliest > 0)) request.logprobs = likeliest;
  return complete(body, std::move(request), model, std::move(tools));
}

Translation openai_completion(const JsonValue& body, const std::string& model) {
  refuse_fields(body, {"echo", "suffix"});
  chat::Request request = read_settings(body);
  JsonValue prompt = body["prompt"];
  if (prompt.is(Kind::array) && !prompt.items().empty() && !prompt.items()[0].is(Kind::number)) {
    if (prompt.items().size() > 1) prompt.reject("must be one prompt; send a request for each, at the same time");
    prompt = prompt.items()[0];
  }
  if (prompt.is(Kind::array)) {
    request.tokens = read_tokens(prompt);
  } else {
    request.text = prompt.string();
  }
  if (!request.max_tokens) request.max_tokens = 16;  // as OpenAI has it
  if (body["logprobs"]) request.logprobs = body["logprobs"].integer(0, max_top_logprobs);
  Translation translation = complete(body, std::move(request), model, {});
  if (body["best_of"] && body["best_of"].integer(1) != translation.request.choices) {
    body["best_of"].reject("is not supported, unless it equals n");
  }
  return translation;
}

}  // namespace engine::server
