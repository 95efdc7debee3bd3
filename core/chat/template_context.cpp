#include "core/chat/template_context.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"

namespace engine::chat {
namespace {

using Kind = JsonValue::Kind;

// Escapes can make it six times as long as the request was. A template could not print more than this anyway.
constexpr size_t max_context_bytes = 32 << 20;

void check_size(const Json& json) {
  if (json.text().size() <= max_context_bytes) return;
  bad_input("the conversation, written as JSON, is longer than the limit of {}", format_bytes(max_context_bytes));
}

// For a part, before it is copied into the whole.
Json limited(Json json) {
  check_size(json);
  return json;
}

// Unlike messages, variables are not marked as content, so they must be unable to spell a special token.
void require_plain_word(std::string_view text, std::string_view name) {
  const auto is_plain = [](char byte) {
    return ascii::is_alphanumeric(byte) || byte == ' ' || byte == '_' || byte == '-';
  };
  if (!std::ranges::all_of(text, is_plain)) bad_input("{} may hold only letters, digits, spaces, _ and -", name);
}

// Qwen3.8 calls its top level xhigh, and raises an error at the names that the APIs have for theirs.
std::string effort_for(std::string_view source, const std::string& effort) {
  const auto names = [&](std::string_view word) { return source.find(word) != std::string_view::npos; };
  return (effort == "high" || effort == "max") && names("'xhigh'") && !names("'high'") ? "xhigh" : effort;
}

void add_variables(Json& context, const Request& request, std::string_view source) {
  if (request.thinking) context.set("enable_thinking", *request.thinking);
  if (request.reasoning_effort) {
    require_plain_word(*request.reasoning_effort, "the reasoning effort");
    context.set("reasoning_effort", effort_for(source, *request.reasoning_effort));
  }
  constexpr std::array reserved = {"messages", "tools", "documents", "add_generation_prompt", "bos_token", "eos_token"};
  for (const JsonValue& variable : request.template_variables.members()) {
    if (std::ranges::count(reserved, variable.key()) > 0) variable.reject("cannot be set");
    if (variable.is(Kind::array) || variable.is(Kind::object)) variable.reject("must be a boolean, a number or a word");
    if (variable.is(Kind::string)) require_plain_word(variable.string(), variable.path());
    context.set(variable.key(), variable.json());
  }
}

void append_paragraph(std::string& text, const std::string& more) {
  text += (text.empty() || more.empty() ? "" : "\n\n") + more;
}

bool is_mistral(const Format& format) {
  return format.tools == ToolSyntax::mistral_list || format.tools == ToolSyntax::mistral_named;
}

// Many templates take a system message only first, and the other roles only by turns.
std::vector<Message> by_turns(std::span<const Message> messages, const Format& format) {
  std::vector<Message> turns;
  for (Message message : messages) {
    if (message.role == Role::system && !turns.empty() && turns.back().role != Role::system) message.role = Role::user;
    // Mistral's templates raise an error if a user speaks between a result and the answer to it.
    if (is_mistral(format) && message.role == Role::user && !turns.empty() && turns.back().role == Role::tool) {
      append_paragraph(turns.back().content, message.content);
      continue;
    }
    if (turns.empty() || turns.back().role != message.role || message.role == Role::tool) {
      turns.push_back(std::move(message));
      continue;
    }
    append_paragraph(turns.back().content, message.content);
    append_paragraph(turns.back().reasoning, message.reasoning);
    turns.back().calls.insert(turns.back().calls.end(), message.calls.begin(), message.calls.end());
  }
  return turns;
}

// Several calls in one message become a message for each, followed by its result.
std::vector<Message> with_single_calls(std::vector<Message> messages) {
  std::vector<Message> result;
  for (auto next = messages.begin(); next != messages.end();) {
    Message message = std::move(*next++);
    if (message.calls.size() < 2) {
      result.push_back(std::move(message));
      continue;
    }
    std::multimap<std::string, Message> results;
    for (; next != messages.end() && next->role == Role::tool; ++next) results.emplace(next->call_id, *next);
    for (const ToolCall& call : std::exchange(message.calls, {})) {
      result.push_back(std::exchange(message, {Role::assistant}));
      result.back().calls = {call};
      if (auto answer = results.extract(call.id)) result.push_back(std::move(answer.mapped()));
    }
    for (auto& [id, unmatched] : results) result.push_back(std::move(unmatched));
  }
  return result;
}

class MessageWriter {
 public:
  explicit MessageWriter(const Format& format) : format_(format) {}

  Json write(const Message& message) {
    constexpr std::array roles = {"system", "user", "assistant", "tool"};
    Json json = Json::object();
    json.set("role", roles[static_cast<size_t>(message.role)]).set("content", limited(message.content));
    if (!message.reasoning.empty() && (!format_.is_harmony() || message.content.empty())) {
      json.set(format_.is_harmony() ? "thinking" : "reasoning_content", limited(message.reasoning));
    }
    if (message.role == Role::tool) {
      json.set("tool_call_id", limited(id_for(message.call_id)));
      if (const auto name = names_.find(message.call_id); name != names_.end()) json.set("name", name->second);
    }
    if (message.calls.empty()) return json;
    Json calls = Json::array();
    for (const ToolCall& call : message.calls) {
      // Each result repeats it.
      if (call.name.size() > max_tool_name_bytes) {
        bad_input("a call's name is longer than {} bytes", max_tool_name_bytes);
      }
      names_[call.id] = call.name;
      const JsonValue arguments =
          JsonValue::parse(call.arguments, format("the argument text of a call of {:.140}", call.name));
      values_ += arguments.count();
      if (values_ > JsonValue::max_values) {
        bad_input("the arguments of the calls have more than the limit of {} JSON values", JsonValue::max_values);
      }
      if (!arguments.is(Kind::object)) arguments.reject("must be a JSON object");
      Json function = Json::object();
      function.set("name", call.name).set("arguments", limited(arguments.json()));
      const Json id = limited(id_for(call.id));
      check_size(calls.add(Json::object().set("id", id).set("type", "function").set("function", function)));
    }
    json.set("tool_calls", calls);
    return json;
  }

 private:
  // Mistral's templates take only nine letters or digits. Numbering by first use keeps a prompt's prefix the same.
  std::string id_for(const std::string& id) {
    if (!is_mistral(format_)) return id;
    return format("call{:05}", numbers_.try_emplace(id, numbers_.size()).first->second);
  }

  const Format& format_;
  std::map<std::string, std::string> names_;
  std::map<std::string, size_t> numbers_;
  size_t values_ = 0;  // in arguments, which as strings escape the limit of the request
};

// An object with each member as `change` gives it. Any other value stays as it is.
Json with_members(const JsonValue& value, const auto& change) {
  if (!value.is(Kind::object)) return value.json();
  Json json = Json::object();
  for (const JsonValue& member : value.members()) json.set(member.key(), change(member));
  return json;
}

// gpt-oss's template joins the default of an enum or a oneOf to a string, and raises an error if it is not one.
Json with_default_as_text(const JsonValue& property) {
  return with_members(property, [&](const JsonValue& keyword) {
    const bool is_joined = keyword.key() == "default" && (property["enum"] || property["oneOf"]);
    return is_joined && !keyword.is(Kind::string) ? Json(keyword.json().text()) : keyword.json();
  });
}

Json parameters_json(const JsonValue& parameters, const Format& format) {
  if (!parameters) return Json::object().set("type", "object").set("properties", Json::object());
  if (!format.is_harmony()) return parameters.json();
  return with_members(parameters, [](const JsonValue& keyword) {
    return keyword.key() == "properties" ? with_members(keyword, with_default_as_text) : keyword.json();
  });
}

Json tool_json(const Tool& tool, const Format& format) {
  Json function = Json::object();
  function.set("name", tool.name).set("description", limited(tool.description));
  function.set("parameters", limited(parameters_json(tool.parameters, format)));
  Json json = Json::object();
  json.set("type", "function").set("function", function);
  return json;
}

}  // namespace

Json template_context(const Request& request, const Format& format, std::string_view source) {
  std::vector<Message> messages = by_turns(
      std::span(request.messages).first(request.messages.size() - (request.continues_last_message ? 1 : 0)), format);
  if (messages.empty()) bad_input("there is no message to answer");
  if (format.one_call_a_turn()) messages = with_single_calls(std::move(messages));

  MessageWriter writer(format);
  Json list = Json::array();
  for (const Message& message : messages) check_size(list.add(writer.write(message)));
  Json context = Json::object();
  context.set("messages", list).set("add_generation_prompt", true);
  if (!request.tools.empty() && request.tool_choice.mode != ToolChoice::Mode::none) {
    Json tools = Json::array();
    for (const Tool& tool : request.tools) check_size(tools.add(tool_json(tool, format)));
    context.set("tools", tools);
  }
  add_variables(context, request, source);
  check_size(context);
  return context;
}

}  // namespace engine::chat
