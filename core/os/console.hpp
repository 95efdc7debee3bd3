#pragma once

#include <string_view>

namespace engine::os {

enum class Stream { input, output, error };

bool is_terminal(Stream stream);

/// The width in columns, or 80 where it is unknown.
int terminal_width(Stream stream);

/// Whether it is a terminal that acts on ANSI escape codes.
bool understands_escape_codes(Stream stream);

/// Writes whole characters to standard output or error, and flushes. If it returns false, errno says why.
bool write_text(Stream stream, std::string_view text);

/// Whether a write to standard output failed with this errno because nobody reads it any longer.
bool means_closed_output(int error);

}  // namespace engine::os
