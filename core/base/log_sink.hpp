#pragma once

#include <functional>
#include <string>

#include "core/base/log.hpp"

namespace engine::log {

/// Called from any thread, but from one at a time.
using Sink = std::function<void(Level level, const std::string& message)>;

/// Takes the messages in place of standard error. Once this returns, the earlier sink is no longer called.
void set_sink(Sink sink);

}  // namespace engine::log
