#pragma once

namespace engine::os {

enum class Stream { input, output, error };

bool is_terminal(Stream stream);

/// The width in columns, or 80 where it is unknown.
int terminal_width(Stream stream);

/// Makes a write to a closed pipe, or past the limit on file sizes, fail with an error and not end the process.
/// For programs only: a library leaves signals alone.
void survive_failed_writes();

}  // namespace engine::os
