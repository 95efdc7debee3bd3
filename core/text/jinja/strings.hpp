#pragma once

#include <string_view>

#include "core/text/jinja/value.hpp"

// Python's string algorithms. Each byte of a result keeps the origin of the byte that it came from.
namespace engine::jinja {

enum class Ends { left, right, both };
enum class Case { lower, upper, capitalized, title };

/// Like std::string_view::find and rfind, but charged for, since their worst case is quadratic.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

/// Strips the given characters, or white space if none are given.
Text strip(const Text& text, Ends ends, const Value& characters);

/// Splits at the separator, or at runs of white space if none is given. A negative limit is no limit.
Values split(const Text& text, const Value& separator, int64_t limit);
Values split_from_right(const Text& text, const Value& separator, int64_t limit);
Values split_lines(const Text& text, bool keep_ends);
Values split_characters(const Text& text);

Text replace(const Text& text, std::string_view old_part, const Text& new_part, int64_t limit);
Text repeat(const Text& text, int64_t count);
Text change_case(const Text& text, Case wanted);
Text escape_html(const Text& text);

}  // namespace engine::jinja
