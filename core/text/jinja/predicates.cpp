// What Jinja calls tests: the names that follow `is`.

#include "core/base/error.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

template <Kind... Kinds>
Value is_kind(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean((subject.is(Kinds) || ...));
}

Value is_defined(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean(subject.is_defined());
}

template <bool Truth>
Value is_exactly(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean(subject.same_object(Value::boolean(Truth)));
}

Value only_argument(const Arguments& arguments) {
  if (arguments.positional.empty() && arguments.keywords.empty()) bad_input("the test needs an argument");
  return arguments.bind("other")[0];
}

template <Operator Comparison>
Value compares(const Value& subject, const Arguments& arguments) {
  return operate(Comparison, subject, only_argument(arguments));
}

Value is_same(const Value& subject, const Arguments& arguments) {
  return Value::boolean(subject.same_object(only_argument(arguments)));
}

Value is_divisible(const Value& subject, const Arguments& arguments) {
  return Value::boolean(operate(Operator::modulo, subject, only_argument(arguments)).as_real() == 0);
}

template <int Remainder>
Value has_parity(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean(operate(Operator::modulo, subject, Value::integer(2)).as_real() == Remainder);
}

template <Case Wanted, Case Other>
Value has_case(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  const Text text = to_text(subject);
  return Value::boolean(change_case(text, Wanted).view() == text.view() &&
                        change_case(text, Other).view() != text.view());
}

template <Builtin (*Find)(std::string_view)>
Value names_builtin(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  Sandbox::spend_steps(5);
  return Value::boolean(subject.is(Kind::string) && Find(subject.view()) != nullptr);
}

// As in Jinja, an undefined value counts as an empty sequence.
constexpr NamedBuiltin tests[] = {
    {"defined", is_defined},
    {"undefined", is_kind<Kind::undefined>},
    {"none", is_kind<Kind::none>},
    {"string", is_kind<Kind::string>},
    {"mapping", is_kind<Kind::dict>},
    {"boolean", is_kind<Kind::boolean>},
    {"integer", is_kind<Kind::integer>},
    {"float", is_kind<Kind::real>},
    {"number", is_kind<Kind::boolean, Kind::integer, Kind::real>},
    {"sequence", is_kind<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::dict>},
    {"iterable", is_kind<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::dict, Kind::generator>},
    {"callable", is_kind<Kind::undefined, Kind::function, Kind::loop>},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"sameas", is_same},
    {"in", compares<Operator::in>},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::not_equal>},
    {"ne", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"le", compares<Operator::less_equal>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"ge", compares<Operator::greater_equal>},
    {"divisibleby", is_divisible},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"lower", has_case<Case::lower, Case::upper>},
    {"upper", has_case<Case::upper, Case::lower>},
    {"filter", names_builtin<find_filter>},
    {"test", names_builtin<find_test>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(tests, name); }

Value apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  Sandbox::spend_steps(1);
  const Builtin test = find_test(name);
  if (test == nullptr) bad_input("unknown test '{}'", name);
  return test(subject, arguments);
}

}  // namespace engine::jinja
