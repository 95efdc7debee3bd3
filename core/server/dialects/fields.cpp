#include "core/server/dialects/fields.hpp"

#include <charconv>
#include <chrono>

#include "core/base/log.hpp"

namespace engine::server {
namespace {

using Kind = JsonValue::Kind;

constexpr int64_t largest_count = std::numeric_limits<int32_t>::max();
constexpr size_t max_biases = 1024;

void read_sampling(const JsonValue& body, SamplingChoices& sampling) {
  const auto read = [&](const char* name, std::optional<float>& target) {
    if (body[name]) target = static_cast<float>(body[name].number());
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("presence_penalty", sampling.presence_penalty);
  if (body["top_k"]) sampling.top_k = std::max<int64_t>(body["top_k"].integer(-1, largest_count), 0);
  if (body["seed"]) sampling.seed = body["seed"].integer(std::numeric_limits<int64_t>::min());

  for (const JsonValue& bias : body["logit_bias"].members()) {
    const std::string& key = bias.key();
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || std::to_string(token) != key) bias.reject("must have a token's id as its key");
    if (bias.number() < -100 || bias.number() > 100) bias.reject("must be from -100 to 100");
    if (sampling.logit_bias.size() == max_biases) body["logit_bias"].reject(format("has over {} tokens", max_biases));
    sampling.logit_bias.emplace_back(token, static_cast<float>(bias.number()));
  }
}

std::string read_parts(const JsonValue& content, bool notes_others) {
  if (content.is(Kind::string)) return content.string();
  if (content && !content.is(Kind::array)) content.reject("must be a string or a list of parts");
  std::vector<std::string> texts;
  for (const JsonValue& part : content.items()) {
    const std::string& type = part["type"].string();
    if (type == "refusal" || type == "text" || type.ends_with("_text")) {
      texts.push_back(part[type == "refusal" ? "refusal" : "text"].string());
    } else if (notes_others && type == "tool_reference") {
      texts.push_back("Now among your tools: " + part["tool_name"].string());
    } else if (notes_others && type == "encrypted_content") {  // an argument of a call, which we never encrypt
      texts.push_back(part["encrypted_content"].string());
    } else if (notes_others) {
      texts.push_back(format("[A part of type {:.40} is left out: you can read only text.]", type));
    } else {
      part.reject(format("is of type '{:.40}', but this server takes only text", type));
    }
  }
  return join(texts, "\n");
}

Json token_json(const chat::TokenLogprob& token) {
  // JSON has no minus infinity.
  return Json::object()
      .set("token", token.bytes)
      .set("logprob", std::max(token.logprob, -9999.0F))
      .set("bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end()));
}

}  // namespace

chat::Request read_settings(const JsonValue& body) {
  chat::Request request;
  read_sampling(body, request.sampling);
  for (const char* name : {"max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    if (body[name]) request.max_tokens = body[name].integer(1, largest_count);
  }
  for (const JsonValue& stops : {body["stop"], body["stop_sequences"]}) {
    for (const JsonValue& stop : stops.is(Kind::string) ? std::vector{stops} : stops.items()) {
      request.stop_strings.push_back(stop.string());
    }
  }
  request.ignores_end_tokens = body["ignore_eos"].boolean_or(false);
  request.template_variables = body["chat_template_kwargs"];
  return request;
}

std::string read_text(const JsonValue& content) { return read_parts(content, false); }

std::string read_result(const JsonValue& content) { return read_parts(content, true); }

std::vector<Token> read_tokens(const JsonValue& list) {
  std::vector<Token> tokens;
  for (const JsonValue& token : list.items()) tokens.push_back(static_cast<Token>(token.integer(0, largest_count)));
  if (tokens.empty()) list.reject("must not be empty");
  return tokens;
}

chat::Role read_role(const JsonValue& role) {
  if (role.string() == "user") return chat::Role::user;
  if (role == "assistant") return chat::Role::assistant;
  if (role == "tool") return chat::Role::tool;
  if (role != "system" && role != "developer") role.reject("must be system, developer, user, assistant or tool");
  return chat::Role::system;
}

void read_reasoning_effort(const JsonValue& effort, chat::Request& request) {
  if (!effort) return;
  request.thinking = effort.string() != "none";
  // Templates that take an effort know no level below low.
  request.reasoning_effort = effort == "none" || effort == "minimal" ? "low" : effort.string();
}

std::string read_arguments(const JsonValue& arguments) {
  if (arguments.is(Kind::object)) return arguments.json().text();
  return arguments.string_or("").empty() ? "{}" : arguments.string();
}

JsonValue read_format(const JsonValue& format) {
  if (!format || format["type"].string() == "text") return {};
  if (format["type"] == "json_object") return JsonValue::try_parse(R"({"type": "object"})");
  if (format["type"] != "json_schema") format["type"].reject("must be text, json_object or json_schema");
  const JsonValue schema = (format["json_schema"] ? format["json_schema"] : format)["schema"];
  if (!schema) schema.reject("is required");
  return schema;
}

void refuse_fields(const JsonValue& body, std::initializer_list<const char*> names, std::string_view advice) {
  for (const char* name : names) {
    const std::string text = body[name].json().text();
    if (body[name] && text != "false" && text != "\"\"" && text != "[]") {
      body[name].reject(format("is not supported{}", advice));
    }
  }
}

void leave_out_hosted_tool(const JsonValue& tool) {
  log::warning("a request's tool of type '{:.40}' is left out, since this server cannot run it", tool["type"].string());
}

Json logprobs_json(const std::vector<chat::TokenLogprob>& logprobs) {
  Json list = Json::array();
  for (const chat::TokenLogprob& token : logprobs) {
    Json likeliest = Json::array();
    for (const chat::TokenLogprob& other : token.likeliest) likeliest.add(token_json(other));
    list.add(token_json(token).set("top_logprobs", likeliest));
  }
  return list;
}

Json timings_json(const chat::Usage& usage) {
  const auto computed = static_cast<double>(usage.prompt_tokens - usage.cached_tokens);
  const auto decoded = static_cast<double>(usage.generated_tokens - 1);
  return Json::object()
      .set("first_token_seconds", usage.first_token_seconds)
      .set("prefill_tokens_per_second", computed / usage.first_token_seconds)
      .set("decode_tokens_per_second", decoded / (usage.seconds - usage.first_token_seconds));
}

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::string event(const Json& data) { return "data: " + data.text() + "\n\n"; }

std::string event(std::string_view name, const Json& data) { return format("event: {}\n{}", name, event(data)); }

}  // namespace engine::server
