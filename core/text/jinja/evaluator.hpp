#pragma once

#include "core/text/jinja/parser.hpp"

namespace engine::jinja {

/// Runs inside the sandbox that the variables were made in. An error names the template's line.
Text render(const Template& source, const Dict& variables);

}  // namespace engine::jinja
