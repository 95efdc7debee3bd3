// The one request for text that every dialect translates to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/json/value.hpp"
#include "core/runtime/sampler.hpp"

namespace engine::chat {

inline constexpr size_t max_tools = 512;
inline constexpr size_t max_tool_name_bytes = 128;

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< a JSON object
};

enum class Role { system, user, assistant, tool };

struct Message {
  Role role = Role::user;
  std::string content = {};
  std::string reasoning = {};
  std::vector<ToolCall> calls = {};
  std::string call_id = {};  ///< of the call that a tool's message answers
};

struct Tool {
  std::string name;
  std::string description = {};
  JsonValue parameters = {};  ///< a schema; absent if it takes none
  bool strict = false;        ///< the schema is enforced, or the request refused
};

struct ToolChoice {
  enum class Mode { automatic, none, required };

  Mode mode = Mode::automatic;
  std::vector<std::string> names = {};  ///< if there are any, only these may be called
  bool parallel = true;
};

struct Request {
  /// A conversation, or else a text or tokens to continue.
  std::vector<Message> messages;
  std::optional<std::string> text;
  std::vector<Token> tokens;

  bool continues_last_message = false;  ///< which is the assistant's
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  JsonValue schema;  ///< that the answer must meet

  /// For the chat template.
  std::optional<bool> thinking;
  std::optional<std::string> reasoning_effort;
  JsonValue template_variables;

  uint32_t choices = 1;
  std::optional<uint32_t> max_tokens;  ///< by default until the model stops or the context is full
  SamplingChoices sampling;
  std::vector<std::string> stop_strings;
  std::optional<uint32_t> logprobs;  ///< the number of likeliest tokens to give beside each chosen one
  bool ignores_end_tokens = false;
};

/// Takes from the defaults each setting on which there is no opinion yet.
void fill_gaps(SamplingChoices& choices, const SamplingChoices& defaults);

}  // namespace engine::chat
