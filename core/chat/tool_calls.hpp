#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/chat/output_shape.hpp"

namespace engine::chat {

/// What the tools' schemas say of their parameters. One that is broken or too complex allows any type.
std::vector<ParameterTypes> parameter_types(std::span<const Tool> tools);

/// Reads marked text that consists of calls, whose opening and closing markers may be missing; for Harmony it is the
/// name, a space and the arguments. Gives no calls unless all of it is well formed and names only the shape's tools.
/// The calls have no ids.
std::vector<ToolCall> parse_tool_calls(const OutputShape& shape, std::string_view text);

}  // namespace engine::chat
