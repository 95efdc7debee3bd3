#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/cli/command.hpp"

namespace engine::cli {

/// The chosen command with its flags filled in, or nothing if the help or the version was printed instead.
/// Wrong usage is bad input.
std::unique_ptr<Command> parse_command_line(std::span<char* const> arguments, const std::string& version,
                                            GlobalFlags& global);

}  // namespace engine::cli
