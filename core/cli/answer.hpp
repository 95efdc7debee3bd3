#pragma once

#include "core/runtime/generation.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine::cli {

/// Generates, and streams the text with a closing line of speeds, or prints it all as JSON. A Ctrl-C that an
/// os::InterruptCatcher caught cancels it.
Completion print_answer(LoadedModel& model, const GenerationRequest& request, bool as_json);

}  // namespace engine::cli
