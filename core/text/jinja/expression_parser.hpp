#pragma once

#include "core/text/jinja/syntax.hpp"
#include "core/text/jinja/token_stream.hpp"

namespace engine::jinja {

/// In the head of an `if` or a `for`, the word `if` does not continue an expression.
enum class InlineIf { allowed, excluded };

Expression parse_expression(TokenStream& tokens, InlineIf inline_if = InlineIf::allowed);

/// An expression, or several with commas between them, which make a tuple.
Expression parse_expressions(TokenStream& tokens, InlineIf inline_if = InlineIf::allowed);

/// The left side of an assignment.
Expression parse_target(TokenStream& tokens);

/// `name(arguments) | name ...`, applied to the subject.
Expression parse_filters(TokenStream& tokens, Expression subject);

}  // namespace engine::jinja
