#include "core/text/jinja/parser.hpp"

#include "core/base/error.hpp"
#include "core/text/jinja/expression_parser.hpp"

namespace engine::jinja {
namespace {

constexpr size_t max_source_bytes = size_t{1} << 20;

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(lex(source)) {}

  Body whole() { return statements({}); }

 private:
  using Words = std::initializer_list<std::string_view>;

  /// Stops at the end, or inside a tag that starts with one of the words.
  Body statements(Words closers) {
    const TokenStream::Level level(tokens_);
    Body body;
    while (!tokens_.at(TokenKind::end)) {
      const Token& token = tokens_.next();
      if (token.kind == TokenKind::text) {
        body.push_back({token.line, Output{{.line = token.line, .value = Value(token.text)}}});
        continue;
      }
      if (token.kind == TokenKind::output_begin) {
        body.push_back({token.line, Output{parse_expressions(tokens_)}});
      } else if (std::any_of(closers.begin(), closers.end(), [&](auto word) { return tokens_.at(word); })) {
        break;
      } else {
        body.push_back(block(closers));
      }
      end_tag();
    }
    return body;
  }

  void end_tag() { tokens_.expect(TokenKind::tag_end, "the end of the tag"); }

  /// The statements between the current tag and one of the closers, the last of which ends the whole block.
  Body section(Words closers) {
    const int line = tokens_.line();
    tokens_.accept(":");
    end_tag();
    Body body = statements(closers);
    if (tokens_.at(TokenKind::end)) {
      error_at(line, format("the block is never closed; expected '{}'", *std::prev(closers.end())));
    }
    return body;
  }

  Body last_section(std::string_view closer) {
    Body body = section({closer});
    tokens_.next();
    return body;
  }

  Statement block(Words closers) {
    const int line = tokens_.line();
    const std::string& tag = tokens_.expect(TokenKind::name, "the name of a tag");
    if (tag == "if") return {line, if_block()};
    if (tag == "for") return {line, for_block()};
    if (tag == "set") return set(line);
    if (tag == "macro") return {line, macro_block()};
    if (tag == "call") return {line, call_block()};
    if (tag == "with") return {line, with_block()};
    if (tag == "generation") return {line, With{.body = last_section("endgeneration")}};
    if (tag == "filter") return {line, Capture{{}, parse_filters(tokens_, captured()), last_section("endfilter")}};
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) error_at(line, format("'{}' is outside a loop", tag));
      return {line, tag == "break" ? Flow::leave_loop : Flow::next_iteration};
    }
    if (closers.size() == 0) error_at(line, format("unexpected tag '{}'", tag));
    error_at(line, format("unexpected tag '{}' while looking for '{}'", tag, *std::prev(closers.end())));
  }

  If if_block() {
    If node;
    do {
      node.branches.push_back({parse_expressions(tokens_, InlineIf::excluded), section({"elif", "else", "endif"})});
    } while (tokens_.accept("elif"));
    if (tokens_.next().text == "else") node.otherwise = last_section("endif");
    return node;
  }

  For for_block() {
    For node{.target = parse_target(tokens_)};
    tokens_.expect("in");
    node.sequence = parse_expressions(tokens_, InlineIf::excluded);
    if (tokens_.accept("if")) node.condition = parse_expression(tokens_);
    node.is_recursive = tokens_.accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = section({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (tokens_.next().text == "else") node.otherwise = last_section("endfor");
    return node;
  }

  Expression captured() const { return {.form = Expression::Form::captured, .line = tokens_.line()}; }

  Statement set(int line) {
    Expression target = parse_target(tokens_);
    if (tokens_.accept("=")) return {line, Set{std::move(target), parse_expressions(tokens_)}};
    Expression filters = tokens_.accept("|") ? parse_filters(tokens_, captured()) : captured();
    return {line, Capture{std::move(target), std::move(filters), last_section("endset")}};
  }

  With with_block() {
    With node;
    while (!tokens_.at(TokenKind::tag_end)) {
      if (!node.assignments.empty()) tokens_.expect(",");
      Expression target = parse_target(tokens_);
      tokens_.expect("=");
      node.assignments.push_back({std::move(target), parse_expression(tokens_)});
    }
    node.body = last_section("endwith");
    return node;
  }

  void read_parameters(Macro& macro) {
    tokens_.expect("(");
    while (!tokens_.at(")")) {
      Macro::Parameter parameter{Value(tokens_.expect(TokenKind::name, "the name of a parameter"))};
      if (tokens_.accept("=")) parameter.fallback = parse_expression(tokens_);
      macro.parameters.push_back(std::move(parameter));
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(")");
  }

  void read_macro_body(Macro& macro, std::string_view closer) {
    const size_t start = tokens_.position();
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro.body = last_section(closer);
    in_loop_ = was_in_loop;
    macro.takes_varargs = tokens_.passed_name("varargs", start);
    macro.takes_kwargs = tokens_.passed_name("kwargs", start);
  }

  Macro macro_block() {
    Macro macro{.name = Value(tokens_.expect(TokenKind::name, "the name of the macro"))};
    read_parameters(macro);
    read_macro_body(macro, "endmacro");
    return macro;
  }

  CallBlock call_block() {
    CallBlock node{.caller = {.name = Value("caller")}};
    if (tokens_.at("(")) read_parameters(node.caller);
    node.call = parse_expression(tokens_);
    if (node.call.form != Expression::Form::call) error_at(node.call.line, "'call' needs a call of a macro");
    read_macro_body(node.caller, "endcall");
    return node;
  }

  TokenStream tokens_;
  bool in_loop_ = false;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > max_source_bytes) {
    bad_input("the chat template is longer than the limit of {}", format_bytes(max_source_bytes));
  }
  body_ = StatementParser(source).whole();
}

}  // namespace engine::jinja
