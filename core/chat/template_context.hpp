#pragma once

#include <string>

#include "core/chat/format.hpp"
#include "core/chat/request.hpp"

namespace engine::chat {

/// A request's conversation as the JSON object that chat templates take, in the form that the format's templates
/// insist on. A message that is to be continued is left out. Throws bad_input if a variable could carry markup,
/// or the whole is too long.
Json template_context(const Request& request, const Format& format, std::string_view source);

}  // namespace engine::chat
