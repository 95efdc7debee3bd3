#pragma once

#include <memory>

#include "core/chat/output_shape.hpp"
#include "core/grammar/grammar.hpp"

namespace engine::chat {

/// The grammar of a whole output: free reasoning, and then the calls or the answer that the request allows. Null if the
/// request demands nothing. Throws bad_input if a schema cannot be enforced or met.
std::shared_ptr<const grammar::Grammar> output_grammar(const OutputShape& shape, const Request& request);

}  // namespace engine::chat
