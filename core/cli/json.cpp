#include "core/cli/json.hpp"

#include "core/cli/terminal.hpp"

namespace engine::cli {

void print_json(const Json& value) { print(value.text() + "\n"); }

}  // namespace engine::cli
