// Models know only functions, so every other kind of tool that a client runs is offered as one, and its calls are
// turned back.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/chat/request.hpp"

namespace engine::server {

struct ToolType {
  std::string_view name;
  std::string_view call_item;  ///< the types of the Responses API's items
  std::string_view result_item;
  std::string_view payload;      ///< the member of a call that holds its arguments
  std::string_view stream = {};  ///< the events that carry those, if they are text; the Chat API has only such types
  /// Of a tool that the API defines.
  std::string_view description = {};
  std::string_view parameters = {};
};

/// A call as the client knows it.
struct ClientCall {
  const ToolType& type;
  std::string name;
  std::string name_space;
  Json payload;
};

/// The tools of one request to either of OpenAI's APIs.
class OpenAiTools {
 public:
  enum class Api { chat, responses };

  /// Reads `tools`, `tool_choice` and `parallel_tool_calls`, and the tools that items of `input` bring.
  OpenAiTools(const JsonValue& body, Api api, chat::Request& request);

  /// The call is of one of the request's tools.
  ClientCall for_client(const chat::ToolCall& call) const;

 private:
  struct Origin {
    const ToolType* type;
    std::string name;
    std::string name_space;
  };

  void offer(const JsonValue& list, const JsonValue& group, bool may_repeat, std::vector<chat::Tool>& tools);
  void read_choice(const JsonValue& choice, chat::ToolChoice& target) const;
  void add_names(const JsonValue& choice, std::vector<std::string>& names) const;

  Api api_;
  size_t entries_ = 0;
  std::map<std::string, Origin> origins_;  // by the name that the model sees
};

/// One of a chat message's `tool_calls`.
chat::ToolCall read_chat_call(const JsonValue& call);

/// An item of the Responses API's input, if it is a call or a result.
std::optional<chat::Message> read_tool_item(const JsonValue& item);

}  // namespace engine::server
