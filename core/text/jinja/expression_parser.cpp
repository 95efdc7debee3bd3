#include "core/text/jinja/expression_parser.hpp"

#include <charconv>

namespace engine::jinja {
namespace {

using Form = Expression::Form;

// A chain such as a + b + c deepens the tree without deepening the parser, so it needs a limit of its own.
constexpr int max_height = 250;
constexpr size_t max_operands = 10'000;

/// From loosest to tightest.
enum class Precedence { logical_or, logical_and, logical_not, comparison, sum, concatenation, product, power, unary };

struct Infix {
  std::string_view word;
  Precedence precedence;
  Operator operation;
};

constexpr Infix infixes[] = {
    {"or", Precedence::logical_or, {}},
    {"and", Precedence::logical_and, {}},
    {"==", Precedence::comparison, Operator::equal},
    {"!=", Precedence::comparison, Operator::not_equal},
    {"<", Precedence::comparison, Operator::less},
    {"<=", Precedence::comparison, Operator::less_equal},
    {">", Precedence::comparison, Operator::greater},
    {">=", Precedence::comparison, Operator::greater_equal},
    {"in", Precedence::comparison, Operator::in},
    {"not", Precedence::comparison, Operator::not_in},
    {"+", Precedence::sum, Operator::add},
    {"-", Precedence::sum, Operator::subtract},
    {"~", Precedence::concatenation, Operator::concatenate},
    {"*", Precedence::product, Operator::multiply},
    {"/", Precedence::product, Operator::divide},
    {"//", Precedence::product, Operator::floor_divide},
    {"%", Precedence::product, Operator::modulo},
    {"**", Precedence::power, Operator::power},
};

void attach(Expression& parent, Expression child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > max_height) {
    error_at(parent.line, format("an expression chains more than the limit of {} operations", max_height));
  }
  if (parent.operands.size() == max_operands) {
    error_at(parent.line, format("an expression lists more than the limit of {} items", max_operands));
  }
  parent.operands.push_back(std::move(child));
}

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression(InlineIf inline_if = InlineIf::allowed) {
    const TokenStream::Level level(tokens_);
    Expression result = operators(Precedence::logical_or);
    while (inline_if == InlineIf::allowed && tokens_.accept("if")) {
      Expression choice = around(Form::conditional, operators(Precedence::logical_or));
      attach(choice, std::move(result));
      if (tokens_.accept("else")) attach(choice, expression());
      result = std::move(choice);
    }
    return result;
  }

  Expression expressions(InlineIf inline_if) {
    return comma_separated([&] { return expression(inline_if); });
  }

  Expression target() {
    const TokenStream::Level level(tokens_);
    return comma_separated([&] {
      if (tokens_.accept("(")) return closed_by(")", target());
      Expression variable = node(Form::variable, name());
      if (!tokens_.accept(".")) return variable;
      return around(Form::attribute, std::move(variable), name());
    });
  }

  Expression filter(Expression subject) {
    Expression result = around(Form::filter, std::move(subject), name());
    if (tokens_.accept("(")) arguments(result);
    return result;
  }

 private:
  Expression node(Form form, Value value = {}) const {
    return {.form = form, .line = tokens_.line(), .value = std::move(value)};
  }

  Expression around(Form form, Expression operand, Value value = {}) const {
    Expression result = node(form, std::move(value));
    attach(result, std::move(operand));
    return result;
  }

  Value name() { return Value(tokens_.expect(TokenKind::name, "a name")); }

  Expression closed_by(std::string_view bracket, Expression inside) {
    tokens_.expect(bracket);
    return inside;
  }

  template <typename Parse>
  Expression comma_separated(Parse parse) {
    Expression first = parse();
    if (!tokens_.at(",")) return first;
    Expression tuple = around(Form::tuple, std::move(first));
    while (tokens_.accept(",") && !tokens_.at(TokenKind::tag_end) && !tokens_.at(")") && !tokens_.at("in")) {
      attach(tuple, parse());
    }
    return tuple;
  }

  /// Parses items up to and including the closing bracket, and allows a trailing comma.
  template <typename Parse>
  void until(std::string_view bracket, Parse parse_item) {
    while (!tokens_.accept(bracket)) {
      parse_item();
      if (!tokens_.accept(",")) return tokens_.expect(bracket);
    }
  }

  const Infix* infix_ahead(Precedence loosest) const {
    for (const Infix& infix : infixes) {
      if (infix.precedence >= loosest && tokens_.at(infix.word)) return &infix;
    }
    return nullptr;
  }

  Expression right_side(const Infix& infix) {
    tokens_.next();
    if (infix.operation == Operator::not_in) tokens_.expect("in");
    return operators(static_cast<Precedence>(static_cast<int>(infix.precedence) + 1));
  }

  Expression operators(Precedence loosest) {
    Expression left = loosest <= Precedence::logical_not && tokens_.accept("not") ? negation() : filtered(unary());
    while (const Infix* infix = infix_ahead(loosest)) {
      if (infix->precedence == Precedence::comparison) {
        left = comparison(std::move(left));
        continue;
      }
      const Form logical = infix->precedence == Precedence::logical_or ? Form::logical_or : Form::logical_and;
      left = around(infix->precedence > Precedence::comparison ? Form::binary : logical, std::move(left));
      left.operation = infix->operation;
      attach(left, right_side(*infix));
    }
    return left;
  }

  Expression negation() {
    const TokenStream::Level level(tokens_);
    return around(Form::logical_not, operators(Precedence::logical_not));
  }

  Expression comparison(Expression first) {
    Expression chain = around(Form::comparison, std::move(first));
    while (const Infix* infix = infix_ahead(Precedence::comparison)) {
      Expression link = around(Form::binary, right_side(*infix));
      link.operation = infix->operation;
      attach(chain, std::move(link));
    }
    return chain;
  }

  Expression unary() {
    if (!tokens_.at("-") && !tokens_.at("+")) return postfixed(primary());
    const TokenStream::Level level(tokens_);
    Expression signed_number = around(Form::binary, node(Form::literal, Value::integer(0)));
    signed_number.operation = tokens_.next().text == "-" ? Operator::subtract : Operator::add;
    attach(signed_number, unary());
    return signed_number;
  }

  Expression postfixed(Expression result) {
    while (true) {
      if (tokens_.accept("(")) {
        result = call(std::move(result));
      } else if (tokens_.accept("[")) {
        result = closed_by("]", subscript(std::move(result)));
      } else if (!tokens_.accept(".")) {
        return result;
      } else if (tokens_.at(TokenKind::number)) {
        result = around(Form::item, std::move(result));
        attach(result, number());
      } else {
        result = around(Form::attribute, std::move(result), name());
      }
    }
  }

  Expression filtered(Expression result) {
    while (true) {
      if (tokens_.accept("|")) {
        result = filter(std::move(result));
      } else if (tokens_.accept("is")) {
        result = test(std::move(result));
      } else if (tokens_.accept("(")) {
        result = call(std::move(result));
      } else {
        return result;
      }
    }
  }

  Expression test(Expression subject) {
    const bool is_negated = tokens_.accept("not");
    Expression result = around(Form::test, std::move(subject), name());
    const bool at_name = tokens_.at(TokenKind::name) && !tokens_.at("else") && !tokens_.at("or") &&
                         !tokens_.at("and") && !tokens_.at("if") && !tokens_.at("is");
    if (tokens_.accept("(")) {
      arguments(result);
    } else if (at_name || tokens_.at(TokenKind::string) || tokens_.at(TokenKind::number) || tokens_.at("[") ||
               tokens_.at("{")) {
      attach(result, postfixed(primary()));
    }
    if (is_negated) return around(Form::logical_not, std::move(result));
    return result;
  }

  Expression call(Expression callee) {
    Expression result = around(Form::call, std::move(callee));
    arguments(result);
    return result;
  }

  void arguments(Expression& parent) {
    until(")", [&] { attach(parent, argument()); });
  }

  Expression argument() {
    if (tokens_.accept("*")) return around(Form::spread, expression());
    if (tokens_.accept("**")) return around(Form::spread_dict, expression());
    if (!tokens_.at("=", 1)) return expression();
    Value keyword = name();
    tokens_.next();
    return around(Form::keyword, expression(), std::move(keyword));
  }

  Expression subscript(Expression object) {
    Expression result = around(Form::item, std::move(object));
    attach(result, tokens_.at(":") ? node(Form::literal, Value::none()) : expression());
    if (!tokens_.at(":")) return result;
    result.form = Form::slice;
    while (result.operands.size() < 4) {
      const bool is_given = tokens_.accept(":") && !tokens_.at(":") && !tokens_.at("]");
      attach(result, is_given ? expression() : node(Form::literal, Value::none()));
    }
    return result;
  }

  Expression primary() {
    if (tokens_.at(TokenKind::number)) return number();
    if (tokens_.at(TokenKind::name)) return word();
    if (tokens_.at(TokenKind::string)) {
      std::string text;
      while (tokens_.at(TokenKind::string)) text += tokens_.next().text;
      return node(Form::literal, Value(text));
    }
    if (tokens_.accept("(")) {
      return closed_by(")", tokens_.at(")") ? node(Form::tuple) : expressions(InlineIf::allowed));
    }
    Expression result = node(tokens_.at("[") ? Form::list : Form::dict);
    if (tokens_.accept("[")) {
      until("]", [&] { attach(result, expression()); });
    } else if (tokens_.accept("{")) {
      until("}", [&] {
        attach(result, closed_by(":", expression()));
        attach(result, expression());
      });
    } else {
      tokens_.unexpected("an expression");
    }
    return result;
  }

  Expression word() {
    if (tokens_.accept("true") || tokens_.accept("True")) return node(Form::literal, Value::boolean(true));
    if (tokens_.accept("false") || tokens_.accept("False")) return node(Form::literal, Value::boolean(false));
    if (tokens_.accept("none") || tokens_.accept("None")) return node(Form::literal, Value::none());
    Expression variable = node(Form::variable);
    variable.value = name();
    return variable;
  }

  Expression number() {
    Expression literal = node(Form::literal);
    std::string digits = tokens_.next().text;
    std::erase(digits, '_');
    const auto parsed = [&](auto number) {
      if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
        error_at(literal.line, format("the number {} is out of range", digits));
      }
      return number;
    };
    const bool is_integer = digits.find_first_of(".eE") == std::string::npos;
    literal.value = is_integer ? Value::integer(parsed(int64_t{})) : Value::real(parsed(double{}));
    return literal;
  }

  TokenStream& tokens_;
};

}  // namespace

Expression parse_expression(TokenStream& tokens, InlineIf inline_if) {
  return ExpressionParser(tokens).expression(inline_if);
}

Expression parse_expressions(TokenStream& tokens, InlineIf inline_if) {
  return ExpressionParser(tokens).expressions(inline_if);
}

Expression parse_target(TokenStream& tokens) { return ExpressionParser(tokens).target(); }

Expression parse_filters(TokenStream& tokens, Expression subject) {
  do {
    subject = ExpressionParser(tokens).filter(std::move(subject));
  } while (tokens.accept("|"));
  return subject;
}

}  // namespace engine::jinja
