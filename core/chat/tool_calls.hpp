#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/chat/format.hpp"
#include "core/chat/request.hpp"

namespace engine::chat {

/// Reads the marked text between a format's markers for calls; for Harmony it is the name, a space and the arguments.
/// Gives no calls unless all of it is well formed and names only these tools. The calls have no ids.
std::vector<ToolCall> parse_tool_calls(const Format& format, std::span<const Tool> tools, std::string_view text);

}  // namespace engine::chat
