// The parts that several dialects spell alike.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "core/chat/reply.hpp"

namespace engine::server {

inline constexpr int64_t max_top_logprobs = 20;

/// Sampling, stop strings, the token limit under any of its names, and the variables of the template.
chat::Request read_settings(const JsonValue& body);

/// A string, or a list of parts that all are text.
std::string read_text(const JsonValue& content);
/// The same for what a tool or another agent gave, where a note takes the place of a picture or the like. An agent
/// cannot take that back, so refusing it would end the conversation.
std::string read_result(const JsonValue& content);
std::vector<Token> read_tokens(const JsonValue& list);
chat::Role read_role(const JsonValue& role);
void read_reasoning_effort(const JsonValue& effort, chat::Request& request);

/// The text of a call's arguments; an empty one stands for none.
std::string read_arguments(const JsonValue& arguments);
/// The schema of a `response_format` or its like. Absent for plain text.
JsonValue read_format(const JsonValue& format);

/// Refuses each of these fields that is there and not false or empty.
void refuse_fields(const JsonValue& body, std::initializer_list<const char*> names, std::string_view advice = "");
/// For a tool that the API's own provider would run. Agents offer those unasked, so it is not an error.
void leave_out_hosted_tool(const JsonValue& tool);

Json logprobs_json(const std::vector<chat::TokenLogprob>& logprobs);
Json timings_json(const chat::Usage& usage);
int64_t unix_time();

std::string event(const Json& data);
std::string event(std::string_view name, const Json& data);

}  // namespace engine::server
