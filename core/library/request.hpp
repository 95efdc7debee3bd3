#pragma once

#include <engine/engine.h>

#include "core/chat/request.hpp"

namespace engine::library {

/// A caller's request and its settings, as the request that the server's dialects translate to as well.
chat::Request read_request(const EngineRequest* foreign, const EngineArray* settings);

}  // namespace engine::library
