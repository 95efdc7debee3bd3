#pragma once

#include "core/json/writer.hpp"

namespace engine::cli {

/// One line on standard output.
void print_json(const Json& value);

}  // namespace engine::cli
