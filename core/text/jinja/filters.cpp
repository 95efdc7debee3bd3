// The filters for strings and numbers.

#include <charconv>
#include <cmath>

#include "core/base/error.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/characters.hpp"
#include "core/text/jinja/interpolation.hpp"
#include "core/text/jinja/json_reader.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

Value or_default(const Value& subject, const Arguments& arguments) {
  const auto [fallback, when_false] = arguments.bind("default_value", "boolean");
  if (when_false.is_true() ? subject.is_true() : subject.is_defined()) return subject;
  return arguments.positional.empty() && !fallback.is_defined() ? Value("") : fallback;
}

Value string(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return subject.is(Kind::string) ? subject : Value(to_text(subject));
}

Value safe(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::safe(to_text(subject));
}

Value escape(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return subject.is_safe() ? subject : Value::safe(escape_html(to_text(subject)));
}

Value trim(const Value& subject, const Arguments& arguments) {
  return Value(strip(to_text(subject), Ends::both, arguments.bind("chars")[0]));
}

template <Case Wanted>
Value with_case(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value(change_case(to_text(subject), Wanted));
}

/// Unlike the method of the same name, it starts no word after an underscore, a digit or an apostrophe.
Value title(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  const Text text = to_text(subject);
  Text result;
  size_t word = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text.view(), offset);
    offset += size;
    if (offset == text.size() || is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos) {
      result.append(change_case(text.slice(word, offset), Case::capitalized));
      word = offset;
    }
  }
  return Value(std::move(result));
}

Value replace_part(const Value& subject, const Arguments& arguments) {
  const auto [old_part, new_part, count] = arguments.bind("old", "new", "count");
  return Value(replace(to_text(subject), to_text(old_part).view(), to_text(new_part), count.integer_or(-1)));
}

Text indentation(const Value& width) {
  return width.is(Kind::string) ? width.text() : repeat(Text(" "), width.integer_or(4));
}

Value indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text prefix = indentation(width);
  Text text = subject.text();
  text.append("\n");  // so that a final line break survives the split
  Text result;
  bool is_first = true;
  for (const Value& line : split_lines(text, false)) {
    if (!is_first) result.append("\n");
    if (is_first ? first.is_true() : blank.is_true() || line.is_true()) result.append(prefix);
    result.append(line.text());
    is_first = false;
  }
  return Value(std::move(result));
}

Value format_percent(const Value& subject, const Arguments& arguments) {
  if (!arguments.keywords.empty()) bad_input("the format filter takes no named arguments");
  return Value(interpolate_percent(to_text(subject), Value(arguments.positional, Kind::tuple)));
}

/// The parameters are those of the filter that transformers puts in place of Jinja's own, which escapes HTML.
Value tojson(const Value& subject, const Arguments& arguments) {
  const auto [ascii, width, separators, sort] = arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ascii_only = ascii.is_true(), .sort_keys = sort.is_true()};
  if (width.is_given()) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
  }
  if (separators.is_given()) {
    const Values& both = separators.list().items();
    if (both.size() != 2) bad_input("tojson needs two separators, found {}", both.size());
    style.item_separator = both[0].text();
    style.key_separator = both[1].text();
  }
  return Value(to_json(subject, style));
}

Value from_json(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return read_json(subject.view(), subject.text().content_spans().empty() ? Origin::markup : Origin::content);
}

template <typename Number, typename... Base>
std::optional<Number> parse_number(const Value& string, Base... base) {
  const Text stripped = strip(string.text(), Ends::both, Value());
  const std::string_view digits = stripped.view().substr(stripped.view().starts_with('+') ? 1 : 0);
  Sandbox::spend_bytes(digits.size());
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> real_of(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.as_real();
  return value.is(Kind::string) ? parse_number<double>(value) : std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  const std::optional<double> number = real_of(subject);
  return number || !fallback.is_defined() ? Value::real(number.value_or(0)) : fallback;
}

Value to_int(const Value& subject, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (subject.is_integral()) return Value::integer(subject.as_integer());
  if (subject.is(Kind::string)) {
    const int64_t radix = base.integer_or(10);
    if (radix < 2 || radix > 36) bad_input("{} is not a base from 2 to 36", radix);
    if (const auto number = parse_number<int64_t>(subject, static_cast<int>(radix))) return Value::integer(*number);
  }
  const std::optional<double> number = real_of(subject);
  if (!number || std::isnan(*number)) return fallback.is_defined() ? fallback : Value::integer(0);
  if (std::abs(*number) >= 0x1p63) bad_input("an integer does not fit in 64 bits");
  return Value::integer(static_cast<int64_t>(*number));
}

Value absolute(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return operate(Operator::multiply, subject, Value::integer(subject.as_real() < 0 ? -1 : 1));
}

Value round(const Value& subject, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const std::string_view way = method.is_given() ? method.view() : "common";
  const int64_t digits = precision.integer_or(0);
  Sandbox::spend_steps(4);
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (way == "ceil") return Value::real(std::ceil(subject.as_real() * scale) / scale);
  if (way == "floor") return Value::real(std::floor(subject.as_real() * scale) / scale);
  if (way != "common") bad_input("the rounding method must be common, ceil or floor, not '{}'", way);
  if (digits < 0 || digits > 99) bad_input("cannot round to {} digits", digits);
  if (subject.is_integral()) return subject;
  // Through decimal digits, because scaling first would round twice.
  const std::string text = format("{:.{}f}", subject.as_real(), digits);
  Sandbox::spend_steps(steps_for_a_digit * text.size());
  return to_float(Value(text), {});
}

constexpr NamedBuiltin filters[] = {
    {"abs", absolute},
    {"capitalize", with_case<Case::capitalized>},
    {"d", or_default},
    {"default", or_default},
    {"e", escape},
    {"escape", escape},
    {"float", to_float},
    {"format", format_percent},
    {"from_json", from_json},
    {"indent", indent},
    {"int", to_int},
    {"lower", with_case<Case::lower>},
    {"replace", replace_part},
    {"round", round},
    {"safe", safe},
    {"string", string},
    {"title", title},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", with_case<Case::upper>},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_builtin(filters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Sandbox::Level level;
  const Builtin filter = find_filter(name);
  if (filter == nullptr) bad_input("unknown filter '{}'", name);
  return filter(subject, arguments);
}

}  // namespace engine::jinja
