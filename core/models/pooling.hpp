#pragma once

#include <engine/kit/ops.hpp>
#include <optional>

#include "core/models/settings.hpp"

namespace engine::models {

/// How the files say that a text's rows become its embedding, if they do: GGUF's `pooling_type`, or the modules of
/// sentence-transformers. Throws bad_input for a way or a further module that is not supported.
std::optional<kit::Pooling> read_pooling(const Settings& settings);

}  // namespace engine::models
