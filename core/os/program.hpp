#pragma once

#include <span>

namespace engine::os {

/// The first call of a program; a library leaves all this alone. Returns the arguments of `main` in UTF-8.
///
/// Afterwards the standard streams carry bytes unchanged, a console shows them as UTF-8, and a write to a closed pipe
/// or past the limit on file sizes fails with an error and does not end the process. Reading a mapped file that
/// has shrunk ends it with a message and status 1.
std::span<char* const> start_program(int count, char** arguments);

}  // namespace engine::os
