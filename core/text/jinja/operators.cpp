#include "core/text/jinja/operators.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/interpolation.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

[[noreturn]] void mismatch(std::string_view verb, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  bad_input("cannot {} '{}' and '{}'", verb, left.type_name(), right.type_name());
}

void check_overflow(bool overflowed) {
  if (overflowed) bad_input("an integer does not fit in 64 bits");
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  if (operation == Operator::add) {
    check_overflow(__builtin_add_overflow(left, right, &result));
  } else if (operation == Operator::subtract) {
    check_overflow(__builtin_sub_overflow(left, right, &result));
  } else if (operation == Operator::multiply) {
    check_overflow(__builtin_mul_overflow(left, right, &result));
  } else if (operation == Operator::power) {
    result = integer_power(left, right);
  } else {
    check_overflow(left == INT64_MIN && right == -1);
    // Python rounds a quotient down, where C++ rounds it towards zero.
    const bool adjust = left % right != 0 && (left < 0) != (right < 0);
    result = operation == Operator::modulo ? left % right + (adjust ? right : 0) : left / right - (adjust ? 1 : 0);
  }
  return result;
}

double real_arithmetic(Operator operation, double left, double right) {
  if (operation == Operator::add) return left + right;
  if (operation == Operator::subtract) return left - right;
  if (operation == Operator::multiply) return left * right;
  if (operation == Operator::divide) return left / right;
  Sandbox::spend_steps(4);
  if (operation == Operator::power) return std::pow(left, right);
  // It takes a round for each bit of the quotient.
  Sandbox::spend_bytes(32 * static_cast<uint64_t>(std::fmin(std::fmax(std::logb(left) - std::logb(right), 0), 2100)));
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return operation == Operator::modulo ? remainder : std::round((left - remainder) / right);
}

Value arithmetic(Operator operation, std::string_view verb, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) mismatch(verb, left, right);
  const bool divides =
      operation == Operator::divide || operation == Operator::floor_divide || operation == Operator::modulo;
  if (divides && right.as_real() == 0) bad_input("division by zero");
  const bool is_fraction = operation == Operator::divide || (operation == Operator::power && right.as_real() < 0);
  if (left.is_integral() && right.is_integral() && !is_fraction) {
    return Value::integer(integer_arithmetic(operation, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(operation, left.as_real(), right.as_real()));
}

Text concatenate(const Value& left, const Value& right) {
  Text text = to_text(left);
  print(text, right);
  return text;
}

Value add(const Value& left, const Value& right) {
  if (left.is(Kind::string) && right.is(Kind::string)) {
    if (!left.is_safe() && !right.is_safe()) return Value(concatenate(left, right));
    const auto escaped = [](const Value& value) { return value.is_safe() ? value : Value(escape_html(value.text())); };
    return Value::safe(concatenate(escaped(left), escaped(right)));
  }
  if (!left.has_items() || left.kind() != right.kind()) return arithmetic(Operator::add, "add", left, right);
  Values items;
  items.reserve(length(left) + length(right));
  for (const Value* part : {&left, &right}) {
    items.insert(items.end(), part->list().items().begin(), part->list().items().end());
  }
  return Value(std::move(items), left.kind());
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_integral() && (right.is(Kind::string) || right.has_items())) return multiply(right, left);
  if (left.is(Kind::string)) return Value(repeat(left.text(), right.as_integer()));
  if (!left.has_items()) return arithmetic(Operator::multiply, "multiply", left, right);
  Value result(Values(), left.kind());
  for (int64_t count = right.as_integer(); count > 0 && length(left) > 0; --count) {
    for (const Value& item : left.list().items()) result.list().insert(length(result), item);
  }
  return result;
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return find_first(container.view(), item.view()) != std::string_view::npos;
  if (container.is(Kind::dict)) return container.dict().find(item) != nullptr;
  const Values items = iterate(container);
  return std::any_of(items.begin(), items.end(), [&](const Value& candidate) { return equal(candidate, item); });
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  const Sandbox::Level level;
  if (left.same_object(right)) return true;
  if (left.is_integral() && right.is_integral()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::string)) {
    Sandbox::spend_bytes(std::min(left.view().size(), right.view().size()) / 2);
    return left.view() == right.view();
  }
  if (left.has_items()) {
    const Values& first = left.list().items();
    const Values& second = right.list().items();
    return std::equal(first.begin(), first.end(), second.begin(), second.end(), jinja::equal);
  }
  if (!left.is(Kind::dict) || length(left) != length(right)) return false;
  return std::all_of(left.dict().entries().begin(), left.dict().entries().end(), [&](const Dict::Entry& entry) {
    const Value* other = right.dict().find(entry.first);
    return other != nullptr && equal(entry.second, *other);
  });
}

bool less(const Value& left, const Value& right) {
  const Sandbox::Level level;
  if (left.is_integral() && right.is_integral()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    Sandbox::spend_bytes(std::min(left.view().size(), right.view().size()) / 2);
    return left.view() < right.view();
  }
  if (!left.has_items() || left.kind() != right.kind()) mismatch("compare", left, right);
  const Values& first = left.list().items();
  const Values& second = right.list().items();
  const auto [one, other] = std::mismatch(first.begin(), first.end(), second.begin(), second.end(), jinja::equal);
  return other != second.end() && (one == first.end() || less(*one, *other));
}

Value operate(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::add:
      return add(left, right);
    case Operator::subtract:
      return arithmetic(operation, "subtract", left, right);
    case Operator::multiply:
      return multiply(left, right);
    case Operator::modulo:
      if (left.is(Kind::string)) return Value(interpolate_percent(left.text(), right));
      [[fallthrough]];
    case Operator::divide:
    case Operator::floor_divide:
      return arithmetic(operation, "divide", left, right);
    case Operator::power:
      return arithmetic(operation, "take the power of", left, right);
    case Operator::concatenate:
      return Value(concatenate(left, right));
    case Operator::equal:
      return Value::boolean(equal(left, right));
    case Operator::not_equal:
      return Value::boolean(!equal(left, right));
    case Operator::less:
      return Value::boolean(less(left, right));
    case Operator::less_equal:
      return Value::boolean(less(left, right) || equal(left, right));
    case Operator::greater:
      return Value::boolean(less(right, left));
    case Operator::greater_equal:
      return Value::boolean(less(right, left) || equal(left, right));
    case Operator::in:
      return Value::boolean(contains(right, left));
    case Operator::not_in:
      return Value::boolean(!contains(right, left));
  }
  fail("unknown operator");
}

}  // namespace engine::jinja
