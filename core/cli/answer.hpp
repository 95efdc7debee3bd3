#pragma once

#include "core/chat/preparer.hpp"
#include "core/runtime/generation.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine::cli {

/// Generates, and streams the text with a closing line of speeds, or prints it all as JSON. A Ctrl-C that an
/// os::InterruptCatcher caught cancels it. Reasoning goes to standard error, and is no part of the completion's text.
Completion print_answer(LoadedModel& model, const chat::PreparedRequest& request, bool as_json);

}  // namespace engine::cli
