// The functions that every template can call.

#include <charconv>
#include <ctime>

#include "core/base/error.hpp"
#include "core/os/calendar.hpp"
#include "core/os/environment.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/printing.hpp"

namespace engine::jinja {
namespace {

constexpr size_t max_range = 100'000;  // as in Jinja's sandbox
constexpr size_t max_date_bytes = 1024;

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = (has_start ? second : first).as_integer();
  const int64_t step = third.integer_or(1);
  if (step == 0) bad_input("the step of a range cannot be zero");
  Values numbers;
  for (int64_t number = has_start ? first.as_integer() : 0; step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == max_range) bad_input("a range is longer than the limit of {}", max_range);
    numbers.push_back(Value::integer(number));
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  numbers.shrink_to_fit();
  return Value(std::move(numbers));
}

template <Kind Made>
Value make_dict(const Arguments& arguments) {
  auto& dict = Sandbox::make<Dict>();
  dict.update(arguments);
  return Value(dict, Made);
}

Value raise_exception(const Arguments& arguments) { bad_input("{}", to_text(arguments.bind("message")[0]).view()); }

std::tm now() {
  const auto epoch = os::variable("SOURCE_DATE_EPOCH");
  if (!epoch) return os::calendar_time(std::time(nullptr), os::Zone::local);
  std::time_t seconds = 0;
  const auto [end, error] = std::from_chars(epoch->data(), epoch->data() + epoch->size(), seconds);
  if (error != std::errc() || *end != '\0') bad_input("SOURCE_DATE_EPOCH is '{}', not a number of seconds", *epoch);
  return os::calendar_time(seconds, os::Zone::utc);
}

// Fills in the fields that std::strftime would give in the language of a program that has set a locale.
std::string with_english_names(std::string_view pattern, const std::tm& time) {
  constexpr std::array days = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
  constexpr std::array months = {"January", "February", "March",     "April",   "May",      "June",
                                 "July",    "August",   "September", "October", "November", "December"};
  const std::string day = days.at(time.tm_wday);
  const std::string month = months.at(time.tm_mon);
  const std::string half = time.tm_hour < 12 ? "AM" : "PM";
  constexpr std::string_view fields = "AaBbhprxXc";
  const std::array<std::string, fields.size()> texts = {
      day,
      day.substr(0, 3),
      month,
      month.substr(0, 3),
      month.substr(0, 3),
      half,
      "%I:%M:%S " + half,
      "%m/%d/%y",
      "%H:%M:%S",
      format("{:.3} {:.3} {:2} %H:%M:%S %Y", day, month, time.tm_mday)};
  std::string result;
  for (size_t size = 0; !pattern.empty(); pattern.remove_prefix(size)) {
    size = pattern.size() > 1 && pattern[0] == '%' ? 2 : 1;
    const size_t field = size == 2 ? fields.find(pattern[1]) : fields.size();
    result += field < fields.size() ? texts[field] : pattern.substr(0, size);
  }
  return result;
}

Value strftime_now(const Arguments& arguments) {
  const auto [pattern] = arguments.bind("format");
  Sandbox::spend_steps(128 + 4 * pattern.view().size());
  const std::tm time = now();
  std::array<char, max_date_bytes> date{};
  // The leading space tells an empty date from one that does not fit.
  const size_t size =
      std::strftime(date.data(), date.size(), (" " + with_english_names(pattern.view(), time)).c_str(), &time);
  if (size == 0) bad_input("a date is longer than the limit of {} bytes", max_date_bytes);
  const Origin origin = pattern.text().content_spans().empty() ? Origin::markup : Origin::content;
  return Value(Text({date.data() + 1, size - 1}, origin));
}

}  // namespace

Value find_global(const Value& name) {
  if (name.view() == "range") return Value::function(range);
  if (name.view() == "dict") return Value::function(make_dict<Kind::dict>);
  if (name.view() == "namespace") return Value::function(make_dict<Kind::name_space>);
  if (name.view() == "raise_exception") return Value::function(raise_exception);
  if (name.view() == "strftime_now") return Value::function(strftime_now);
  return Value::undefined(name);
}

}  // namespace engine::jinja
