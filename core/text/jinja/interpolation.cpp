#include "core/text/jinja/interpolation.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/text/jinja/printing.hpp"

namespace engine::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

/// `field` is what follows the percent sign, such as "05.2f".
Text convert(std::string_view field, const Value& value) {
  if (field == "s") return to_text(value);
  if (field == "r") return represent(value);
  const size_t point = field.find('.');
  const size_t width_digits = std::min(point, field.size() - 1);
  const size_t precision_digits = point == nowhere ? 0 : field.size() - point - 2;
  const bool is_real = field.back() == 'f' && (point == nowhere || (field.rfind('.') == point && precision_digits > 0));
  const bool is_integer = (field.back() == 'd' || field.back() == 'x') && point == nowhere;
  if ((!is_real && !is_integer) || width_digits > 3 || precision_digits > 2 || field.starts_with("00")) {
    bad_input("the format '%{}' is not supported", field);
  }
  // These fields mean the same to fmt.
  const std::string pattern = "{:" + std::string(field) + "}";
  const std::string text =
      is_real ? format(fmt::runtime(pattern), value.as_real()) : format(fmt::runtime(pattern), value.as_integer());
  Sandbox::spend_steps(8 + (is_real ? steps_for_a_digit * text.size() : 0));
  return Text(text);
}

const Value& field_value(std::string_view field, const Arguments& arguments, size_t& next) {
  Sandbox::spend_steps(arguments.keywords.size() * (1 + field.size() / 128));
  for (const auto& [name, value] : arguments.keywords) {
    if (name.view() == field) return value;
  }
  if (field.size() < 4 && field.find_first_not_of("0123456789") == nowhere) {
    const size_t index = field.empty() ? next++ : std::stoul(std::string(field));
    if (index < arguments.positional.size()) return arguments.positional[index];
  }
  bad_input("the format field '{{{}}}' has no argument or is not supported", field);
}

}  // namespace

Text interpolate_percent(const Text& pattern, const Value& values) {
  const std::string_view bytes = pattern.view();
  const Values single = {values};
  const Values& items = values.is(Kind::tuple) ? values.list().items() : single;
  Text result;
  size_t copied = 0;
  size_t used = 0;
  for (size_t percent = 0; (percent = bytes.find('%', copied)) != nowhere;) {
    result.append(pattern, copied, percent);
    const size_t last = bytes.find_first_not_of("0123456789.", percent + 1);
    if (last == nowhere) bad_input("the format ends in the middle of a field");
    const std::string_view field = bytes.substr(percent + 1, last - percent);
    if (field == "%") {
      result.append(pattern, last, last + 1);
    } else {
      if (used == items.size()) bad_input("the format has more fields than arguments");
      result.append(convert(field, items[used++]));
    }
    copied = last + 1;
  }
  if (used < items.size()) bad_input("the format has fewer fields than arguments");
  result.append(pattern, copied, bytes.size());
  return result;
}

Text interpolate_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  Sandbox::spend_bytes(8 * bytes.size());
  Text result;
  size_t copied = 0;
  size_t next = 0;
  for (size_t brace = 0; (brace = bytes.find_first_of("{}", copied)) != nowhere;) {
    if (brace + 1 < bytes.size() && bytes[brace + 1] == bytes[brace]) {
      result.append(pattern, copied, brace + 1);
      copied = brace + 2;
      continue;
    }
    const size_t close = bytes.find('}', brace);
    if (close == nowhere || close == brace) bad_input("the format has an unmatched brace");
    result.append(pattern, copied, brace);
    print(result, field_value(bytes.substr(brace + 1, close - brace - 1), arguments, next));
    copied = close + 1;
  }
  result.append(pattern, copied, bytes.size());
  return result;
}

}  // namespace engine::jinja
